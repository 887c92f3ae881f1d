//! The one engine behind every price. No I/O.
//!
//! A [`Block`] lays hotels out in columns, and a [`Pricer`] puts one question to them. `rules` says
//! what bars a stay and `price` what it costs. `scan` only finds which hotels are worth pricing,
//! `range` does so over many stays, and `sift` finds which pass other filters. `choice`, `answer`,
//! `offer` and `quote` are what the routes show.
//!
//! Internal to lastroom: this API may change in any release.

mod answer;
mod assignment;
mod block;
mod cancellation;
mod choice;
pub mod effort;
mod harm;
mod lengths;
mod money;
mod offer;
mod price;
mod pricer;
mod quote;
mod range;
mod rules;
mod scan;
mod sift;

pub use self::{
    answer::answer,
    block::{BLOCK_HOTELS_MAX, Block, Features, HotelRows, HotelSet, months_of},
    choice::{Choice, Pick, RoomOffer, Summary},
    harm::harm_of_terms,
    money::{Currency, Price},
    pricer::{PlanFilter, Pricer, Question},
    quote::{Chosen, quote},
    range::StayRange,
    scan::Floor,
    sift::FILTERS_MAX,
};

#[cfg(test)]
mod tests;
