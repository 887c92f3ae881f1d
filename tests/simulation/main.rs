//! Drives the real write, join and comparison through reordering, redelivery, loss, crashes and
//! racing repairs. One seed decides everything, so `SEED=n` repeats a failure.

mod database;
mod memory;
mod publishing;
mod world;

use model::{Change, Instruction, Origin, Version};
use world::World;

const SEEDS: u64 = 4000;

/// A mistake put into the simulated surroundings, which the checks must catch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Bug {
    /// A repair reads without waiting for open writers.
    NoFence,
    /// A streamed change is ordered by its own WAL position alone.
    PlainPositions,
    NoVersionGuard,
    /// A delete leaves no tombstone.
    NoTombstones,
    /// A change to a hotel or a room does not publish its nights again.
    NoRepublishing,
    /// A change to a hotel or a room does not make the instances forget it.
    OneEdition,
    /// Offsets move before the batch is applied.
    EarlyCheckpoint,
}

#[test]
fn every_seed_converges_with_no_undo() {
    let chosen = std::env::var("SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    for seed in chosen.map_or(0..SEEDS, |seed| seed..seed + 1) {
        if let Err(error) = World::simulate(seed, None) {
            panic!("SEED={seed}: {error:#}");
        }
    }
}

#[test]
fn planted_bugs_are_caught() {
    use Bug::*;
    for bug in [
        NoFence,
        PlainPositions,
        NoVersionGuard,
        NoTombstones,
        NoRepublishing,
        OneEdition,
        EarlyCheckpoint,
    ] {
        let caught =
            (0..SEEDS).find_map(|seed| Some((seed, World::simulate(seed, Some(bug)).err()?)));
        let (seed, error) = caught.unwrap_or_else(|| panic!("no seed catches {bug:?}"));
        println!("{bug:?} is caught by seed {seed}: {error:#}");
    }
}

#[test]
fn a_redelivered_correction_is_published_even_beside_a_later_one_that_confirms_it() {
    let (memory, key) = (memory::Memory::new(None), &database::keys()[2]);
    let correction = |fence| {
        let (version, origin) = (Version::fenced(1, fence), Origin::Correction { replaces: None });
        Instruction::Change(Change { key: key.clone(), row: None, version, origin })
    };
    let is_news = |fences: &[u64]| {
        world::complete(cache::apply(&memory, fences.iter().copied().map(correction).collect()))
            .unwrap()[0]
            .is_news
    };
    assert_eq!([is_news(&[5]), is_news(&[5, 7]), is_news(&[8, 9])], [true, true, false]);
}
