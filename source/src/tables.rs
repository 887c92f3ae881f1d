//! The user's three tables, and the WAL that they are written to.

pub mod catalog;
pub mod fence;
pub mod pages;
pub mod publication;
mod rows;
pub mod sample;
pub mod sql;
mod standby;
mod stock;
pub mod wal;

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use mapping::{Mapping, Tables};
use sqlx::PgPool;

use crate::Settings;

#[derive(Clone)]
pub struct Source {
    primary: PgPool,
    /// Where the tables' rows are read, if not on the primary.
    standby: Option<PgPool>,
    settings: Arc<Settings>,
    tables: Arc<Tables>,
    resolved: Arc<Mutex<Option<Resolved>>>,
}

type Resolved = (Instant, Arc<Mapping>);

impl Source {
    pub(crate) fn new(
        primary: PgPool,
        standby: Option<PgPool>,
        settings: &Settings,
        tables: &Tables,
    ) -> Self {
        Self {
            primary,
            standby,
            settings: Arc::new(settings.clone()),
            tables: Arc::new(tables.clone()),
            resolved: Arc::default(),
        }
    }

    pub fn capture(&self) -> model::Capture {
        self.settings.capture
    }

    pub fn tables(&self) -> &Tables {
        &self.tables
    }
}
