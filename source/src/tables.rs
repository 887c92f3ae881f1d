//! The user's three tables, and the WAL that they are written to.

pub mod fence;
pub mod pages;
mod rows;
pub mod sample;
mod stock;
pub mod wal;

use std::sync::Arc;

use sqlx::PgPool;

#[derive(Clone)]
pub struct Source {
    pool: PgPool,
    slot: Arc<str>,
}

impl Source {
    pub(crate) fn new(pool: PgPool, slot: &str) -> Self {
        Self { pool, slot: slot.into() }
    }
}
