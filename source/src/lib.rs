//! Postgres: reads of the user's tables ([`Source`]) and lastroom's own records ([`Ledger`]).
//!
//! Internal to lastroom: this API may change in any release.

mod connection;
mod ledger;
mod tables;

pub use connection::{Postgres, Settings, explained};
pub use ledger::{
    Incident, Ledger, Report,
    dead_letters::DeadLetter,
    evidence::{LowCount, Span},
    run::{Mode, Request, Run, RunStatus, Tally, Trigger, Work},
};
pub use tables::{
    Source,
    catalog::describe,
    fence::{Fence, Reading, Truth},
    pages::{Changed, NightsPage},
    publication::{Prepared, publication_fix},
    sample::Stratum,
    sql,
    wal::{Slot, Wal},
};
