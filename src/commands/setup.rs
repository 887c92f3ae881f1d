//! `lastroom init` and `lastroom doctor`.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use model::Capture;
use reconciler::Oracle;
use serde_json::json;
use setup::{
    doctor::{self, Doctor, Level},
    init,
};

use super::Finding;
use crate::{
    arguments::Init,
    output::{Output, inert},
    settings::Settings,
};

const SETTINGS_FILE: &str = "lastroom.toml";

pub async fn init(config: Option<&Path>, asked: Init, output: Output) -> Result<Finding> {
    let Init { direct, hotels, rooms, inventory, role } = asked;
    let (file, mut written) = (config.unwrap_or(SETTINGS_FILE.as_ref()), Vec::new());
    let mut write = |path: &Path, text: String| {
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        written.push(path.display().to_string());
        anyhow::Ok(())
    };
    // Settings that exist are a person's work. The other files follow from them.
    if !file.exists() {
        let given = Settings::load(None)?;
        let capture = if direct { Capture::Direct } else { given.postgres.capture };
        let pool = given
            .postgres
            .pool(1)
            .context("set LASTROOM_POSTGRES__URL to the database to inspect")?;
        let draft = init::settings(&pool, &[hotels, rooms, inventory], capture).await?;
        write(file, draft.text)?;
        if !draft.open.is_empty() {
            let advice = format!(
                "Wrote {}. Fill in {}, then run `lastroom init` again.",
                file.display(),
                draft.open.join(" and ")
            );
            return output
                .show(&json!({"written": written, "open": draft.open}), || advice)
                .map(|()| Finding::Problem);
        }
    }
    let settings = Settings::load(Some(file))?;
    let (pool, mapping) =
        (settings.postgres.pool(1)?, settings.postgres()?.source.mapping().await?);
    write(
        &file.with_file_name("lastroom-grants.sql"),
        init::grants(&pool, &mapping, &settings.postgres, &role).await?,
    )?;
    if !settings.is_direct() {
        let names = (settings.kafka.debezium_prefix.as_str(), role.as_str());
        write(
            &file.with_file_name("lastroom-connector.json"),
            init::connector(&pool, &mapping, &settings.postgres, names)?,
        )?;
    }
    let advice = format!(
        "Wrote {}.\nCheck the mapping in {}, and run `lastroom init` again if you change it.",
        written.join(", "),
        file.display()
    );
    output.show(&json!({"written": written, "open": []}), || advice).map(|()| Finding::Fine)
}

pub async fn doctor(settings: &Settings, output: Output) -> Result<Finding> {
    let (postgres, mut api) = (settings.postgres()?, settings.hotels_api.clone());
    // The reference API is not up until lastroom runs.
    api.url = api.url.filter(|_| api.listen.is_none());
    let doctor = Doctor {
        settings: settings.postgres.clone(),
        batch_source: source::Postgres::new(&settings.postgres, &settings.tables)?.source,
        redis: cache::Redis::new(&settings.redis)?,
        kafka: settings.kafka()?,
        oracle: Oracle::new(&api, postgres.source.clone())?,
        freshness: settings.freshness.clone(),
        postgres,
    };
    let mut findings = doctor.examine().await?;
    if settings.search.is_wanted() {
        let files = settings.orchestrator().and_then(|_| settings.drivers(&[])).map(drop);
        findings.push(doctor::Finding::of("suppliers", files));
        findings.push(doctor::Finding::of("rabbitmq", settings.search.try_broker().await));
    }
    output.show(&findings, || {
        let lines = findings.iter().flat_map(|found| {
            let detail =
                if found.detail.is_empty() { String::new() } else { format!(": {}", found.detail) };
            let fix =
                found.fix.iter().flat_map(|fix| fix.lines()).map(|line| format!("        {line}"));
            [format!("{:<5} {}{detail}", found.level, found.check)].into_iter().chain(fix)
        });
        lines.map(|line| inert(&line)).collect::<Vec<_>>().join("\n")
    })?;
    Ok(Finding::fine_if(findings.iter().all(|found| found.level != Level::Fail)))
}
