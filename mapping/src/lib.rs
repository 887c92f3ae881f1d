//! From a user's columns to rows. No I/O. The stream, the batch and the audit each turn their input
//! into [`Value`]s, and one [`TableMap`] does the rest, so they cannot disagree.
//!
//! Internal to lastroom: this API may change in any release.

mod catalog;
mod recipe;
mod resolve;
mod settings;
mod value;

pub use self::{
    catalog::{Catalog, Column, Kind},
    recipe::{Changed, Mapping, Sum, TableMap},
    settings::{Place, Tables},
    value::Value,
};
