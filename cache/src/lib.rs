//! The Redis layout, which `docs/formats.md` describes.
//!
//! [`apply`] and [`read`] are written against [`Store`], so that the simulation can drive them.
//! Internal to lastroom: this API may change in any release.

mod answers;
mod apply;
mod checkpoints;
mod connection;
mod entry;
mod instances;
mod keys;
mod link;
mod outbox;
pub mod read;
mod redis_store;
mod remembered;
pub mod republish;
mod server;
mod store;
mod survey;
mod trust;
mod write_call;

pub use answers::{Freshness, Place, Served, for_guest};
pub use apply::{Applied, apply};
pub use checkpoints::Checkpointed;
pub use connection::{Cache, Redis, Settings};
pub use entry::Entry;
pub use keys::{Cell, Field, Hash};
pub use remembered::{Edition, Remembered};
pub use server::Server;
pub use store::{Action, Bytes, Store, Write, Written};
pub use trust::Held;
