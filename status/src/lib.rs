//! What the person on call is told. `facts` looks at each server, `diagnosis` names one cause, and
//! the console, `lastroom status` and the alerts all repeat that.
//!
//! Internal to lastroom: this API may change in any release.

mod diagnosis;
mod evidence;
mod explain;
mod facts;
mod metrics;
mod report;
mod watch;

use cache::{Freshness, Redis};
use source::{Ledger, Source};
use topics::Kafka;

pub use self::{
    diagnosis::{Cause, Diagnosis, Hop},
    evidence::{Evidence, HeldCount, Vouched},
    explain::{Explanation, Line, NIGHTS_EXPLAINED_MAX, RoomLines},
    report::{Sales, Status},
    watch::{Board, Point},
};

#[derive(Clone)]
pub struct Observer {
    pub redis: Redis,
    pub kafka: Option<Kafka>,
    pub source: Source,
    pub ledger: Ledger,
    pub freshness: Freshness,
    /// The highest count at which any market shows a persuasion.
    pub low_count: u32,
}
