//! The script in Redis must decide as `Action::admits` does, since the simulation relies on that.

use anyhow::Result;
use cache::{Action, Cell, Redis, Store, Write};
use model::{Digest, Key, Version};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use rig::{Pipeline, Plan};

/// Around the edges of a double's precision, and of the script's two halves.
const POSITIONS: [u64; 9] =
    [0, 1, 0xf, 0x10, 0xffff_ffff, 0x1_0000_0000, (1 << 53) + 1, (1 << 53) + 2, u64::MAX];
const DAMAGED: [&str; 8] =
    ["", "junk", "ff.1", "0ff.1 x", "ff.01 x", "ff.5-5 x", "ff.5- x", "fffffffff.1 x"];

fn version(rng: &mut StdRng) -> Version {
    let [commit, lsn] = [(); 2].map(|()| *POSITIONS.choose(rng).unwrap());
    Version::streamed(*[1, 1, 1, 2, 16].choose(rng).unwrap(), commit, lsn)
}

#[tokio::test]
async fn the_script_admits_exactly_what_the_rule_admits() -> Result<()> {
    Pipeline::run(Plan { hotels: 0, ..Plan::default() }, async |pipeline| {
        let settings = cache::Settings { url: pipeline.redis_url().into(), ..Default::default() };
        let (cache, mut raw) = (
            Redis::new(&settings)?.connect().await?,
            Pipeline::redis_connection(pipeline.redis.port).await?,
        );
        let (rng, cell) = (&mut StdRng::seed_from_u64(7), Cell::of(&Key::Hotel(1.into())));
        let key = format!("lastroom:1:{}", cell.hash);
        for _ in 0..4000 {
            let stored = match rng.random_bool(0.2) {
                true => DAMAGED.choose(rng).unwrap().to_string(),
                false => format!("{} old", version(rng)),
            };
            redis::cmd("HSET").arg((&key, "row", &stored)).exec_async(&mut raw).await?;
            let (version, seen) =
                (version(rng), Digest::of([stored.as_bytes(), b"other"].choose(rng).unwrap()));
            let (action, if_admitted) = match rng.random_range(0..5) {
                0 => (Action::Remove(version), None),
                1 => (Action::Discard(seen), None),
                kind => (
                    Action::Put {
                        version,
                        text: "new".into(),
                        replaces: (kind == 2).then_some(seen),
                    },
                    Some(format!("{version} new")),
                ),
            };
            let expected = if action.admits(Some(stored.as_bytes())) {
                if_admitted
            } else {
                Some(stored.clone())
            };
            let before =
                cache.write(&[Write { cell: cell.clone(), action: action.clone() }]).await?;
            assert_eq!(before, [Some(stored.clone().into_bytes())]);
            let after = cache.read_cells(std::slice::from_ref(&cell)).await?;
            assert_eq!(after, [expected.map(String::into_bytes)], "{action:?} on {stored:?}");
        }
        Ok(())
    })
    .await
}
