//! The `lastroom` program, as a user runs it and asks it.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;

use crate::{Mode, PATIENCE, Pipeline, Process, TOKEN, eventually, free_port, http};

pub const KEY: &str = "the-key-of-a-trial";

pub struct Instance {
    pub process: Process,
    pub port: u16,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn expect(self, code: i32) -> Result<Self> {
        ensure!(self.code == Some(code), "expected exit status {code}: {self:?}");
        Ok(self)
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("not JSON: {self:?}"))
    }
}

impl Instance {
    /// `series` is a metric's name with its labels, as `/metrics` prints it.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        let page =
            self.request("/metrics", &Value::Null).bearer_auth(TOKEN).send().await?.text().await?;
        let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("there is no {series}"))?.parse()?)
    }

    pub async fn get(&self, path: &str) -> Result<(StatusCode, Value)> {
        answer_to(self.request(path, &Value::Null)).await
    }

    pub async fn page(&self, question: &Value) -> Result<(StatusCode, Value)> {
        answer_to(self.request("/v1/availability", question)).await
    }

    /// With the key of [`Pipeline::add_key`].
    pub async fn ask(&self, path: &str, body: &Value) -> Result<(StatusCode, Value)> {
        answer_to(self.request(path, body).bearer_auth(KEY)).await
    }

    /// It is a GET if the body is null.
    fn request(&self, path: &str, body: &Value) -> RequestBuilder {
        let url = format!("http://127.0.0.1:{}{path}", self.port);
        if body.is_null() { http().get(url) } else { http().post(url).json(body) }
    }

    /// As `ask`, until the answer is a fresh one.
    pub async fn fresh(&self, path: &str, body: &Value) -> Result<Value> {
        eventually(async || {
            let (_, answer) = self.ask(path, body).await?;
            ensure!(answer["fresh"] == true, "{path} {body} gives {:.600}", answer.to_string());
            Ok(answer)
        })
        .await
    }

    /// Repeats `ask` until it has been answered with no hotel read from Redis.
    pub async fn in_memory<T>(&self, ask: impl AsyncFn() -> Result<T>) -> Result<T> {
        let from_redis = async || self.metric("lastroom_hotel_reads_total{from=\"redis\"}").await;
        eventually(async || {
            let before = from_redis().await?;
            let answer = ask().await?;
            ensure!(from_redis().await? == before, "it was read from Redis");
            Ok(answer)
        })
        .await
    }

    pub async fn drops(&self, reason: &str) -> Result<f64> {
        self.metric(&format!("lastroom_memory_drops_total{{reason=\"{reason}\"}}")).await
    }

    /// Waits until `/readyz` refuses with these words.
    pub async fn await_unready(&self, words: &str) -> Result<()> {
        eventually(async || {
            let response = self.request("/readyz", &Value::Null).bearer_auth(TOKEN).send().await?;
            let status = response.status();
            let text = response.text().await?;
            ensure!(status == 503 && text.contains(words), "/readyz answers {status}: {text}");
            Ok(())
        })
        .await
    }

    pub async fn await_metric(&self, series: &str, is_right: impl Fn(f64) -> bool) -> Result<()> {
        eventually(async || {
            let value = self.metric(series).await?;
            ensure!(is_right(value), "{series} is {value}");
            Ok(())
        })
        .await
    }
}

async fn answer_to(request: RequestBuilder) -> Result<(StatusCode, Value)> {
    let response = request.send().await?;
    Ok((response.status(), response.json().await.unwrap_or_default()))
}

/// Cargo puts it beside the drills, and one folder above the tests.
pub fn program() -> Result<PathBuf> {
    let here = std::env::current_exe()?;
    let mut places = here.ancestors().skip(1).take(2).map(|folder| folder.join("lastroom"));
    places.find(|path| path.is_file()).context("the lastroom program has not been built")
}

fn variable(setting: &str) -> String {
    format!("LASTROOM_{}", setting.replace('.', "__").to_uppercase())
}

impl Pipeline {
    pub fn set(&mut self, setting: &str, value: impl ToString) {
        self.environment.push((variable(setting), value.to_string()));
    }

    /// [`KEY`], for the audiences `member` and `corporate`.
    pub fn add_key(&mut self) {
        self.set("http.keys.website.secret", KEY);
        self.set("http.keys.website.audiences", "member,corporate");
    }

    /// As the settings file of every lastroom that is started from now on.
    pub fn use_settings(&mut self, text: &str) -> Result<()> {
        self.environment.push(("LASTROOM_CONFIG".into(), "lastroom.toml".into()));
        Ok(std::fs::write(self.folder.join("lastroom.toml"), text)?)
    }

    pub(crate) fn command(&self) -> Result<Command> {
        let addresses = [
            ("postgres.url", self.database_url.to_string()),
            ("postgres.slot", self.name.clone()),
            ("postgres.publication", self.name.clone()),
            ("redis.url", self.redis_url()),
            (
                "postgres.capture",
                if self.mode == Mode::Debezium { "debezium" } else { "direct" }.into(),
            ),
            (
                "kafka.brokers",
                if self.mode == Mode::Direct { String::new() } else { self.topics.brokers.clone() },
            ),
            ("kafka.debezium_prefix", self.name.clone()),
            ("kafka.prefix", self.name.clone()),
            // A window at the top of the hour would repair the damage that a trial has planted.
            ("batch.schedule", "0 0 0 29 2 *".into()),
            // With the default, a busy machine would make answers not fresh at random.
            ("freshness.max_age", "10s".into()),
            ("http.listen", format!("127.0.0.1:{}", self.api_port)),
            ("http.token", TOKEN.into()),
            ("hotels_api.listen", format!("127.0.0.1:{}", self.hotels_api_port)),
            ("hotels_api.url", format!("http://127.0.0.1:{}", self.hotels_api_port)),
        ];
        let mut command = Command::new(&self.program);
        command.current_dir(&self.folder).env_remove("LASTROOM_CONFIG");
        command
            .envs(addresses.map(|(setting, value)| (variable(setting), value)))
            .envs(self.environment.clone());
        Ok(command)
    }

    pub async fn cli(&self, arguments: &[&str]) -> Result<Ran> {
        let mut command = tokio::process::Command::from(self.command()?);
        let output =
            tokio::time::timeout(PATIENCE * 5, command.args(arguments).kill_on_drop(true).output())
                .await??;
        let stdout = String::from_utf8(output.stdout)?;
        let stderr = String::from_utf8(output.stderr)?;
        Ok(Ran { code: output.status.code(), stdout, stderr })
    }

    /// `roles` as for `--roles`, or empty for all of them.
    pub async fn start(&self, roles: &str) -> Result<Instance> {
        let serves_api = roles.is_empty() || roles.split(',').any(|role| role == "api");
        self.start_with(roles, if serves_api { self.api_port } else { free_port()? }, &[]).await
    }

    /// As `start`, for roles other than the api, but returns at once.
    pub fn spawn(&self, roles: &str) -> Result<Instance> {
        self.spawn_with(roles, free_port()?, &[])
    }

    pub(crate) async fn start_with(
        &self,
        roles: &str,
        port: u16,
        flags: &[&str],
    ) -> Result<Instance> {
        let instance = self.spawn_with(roles, port, flags)?;
        if !["search", "driver"].contains(&roles) {
            instance.await_metric("lastroom_dead_letters_total", |_| true).await?;
        }
        Ok(instance)
    }

    fn spawn_with(&self, roles: &str, port: u16, flags: &[&str]) -> Result<Instance> {
        let mut command = self.command()?;
        command.arg("run").args(flags).env(variable("http.worker_port"), port.to_string());
        command.envs(
            (roles == "search").then(|| (variable("http.listen"), format!("127.0.0.1:{port}"))),
        );
        command.args((!roles.is_empty()).then(|| format!("--roles={roles}")));
        Ok(Instance {
            process: Process::start(&mut command, &self.folder.join("lastroom.log"))?,
            port,
        })
    }

    /// Every role, with the cache filled and fresh.
    pub async fn start_healthy(&self) -> Result<Instance> {
        let instance = self.start("").await?;
        self.await_cause("healthy").await.map(|()| instance)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.api_port)
    }

    /// As a guest, except that the status is read with the token.
    pub async fn get(&self, path: &str) -> Result<(StatusCode, Value)> {
        let request = http().get(self.url(path));
        let request = if path == "/v1/status" { request.bearer_auth(TOKEN) } else { request };
        let response = request.send().await?;
        Ok((response.status(), response.json().await.unwrap_or_default()))
    }

    /// One more api instance, on a port of its own.
    pub async fn start_second_api(&mut self) -> Result<Instance> {
        let own = std::mem::replace(&mut self.api_port, free_port()?);
        let instance = self.start("api").await;
        self.api_port = own;
        instance
    }

    /// With the token.
    pub async fn admin(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<(StatusCode, Value)> {
        let response =
            http().request(method, self.url(path)).bearer_auth(TOKEN).json(&body).send().await?;
        Ok((response.status(), response.json().await.unwrap_or_default()))
    }

    /// The query for a stay, by days from today.
    pub fn stay(check_in: i64, check_out: i64) -> String {
        format!("check_in={}&check_out={}", Self::day(check_in), Self::day(check_out))
    }

    /// `question` with the dates of a stay, by days from today.
    pub fn with_stay(mut question: Value, check_in: i64, check_out: i64) -> Value {
        question["check_in"] = Self::day(check_in).into();
        question["check_out"] = Self::day(check_out).into();
        question
    }

    /// Waits until the answer at `path` is right, and returns it.
    pub async fn await_answer(
        &self,
        path: &str,
        is_right: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        eventually(async || {
            let (_, answer) = self.get(path).await?;
            ensure!(is_right(&answer), "{path} answers {:.1500}", answer.to_string());
            Ok(answer)
        })
        .await
    }

    /// Waits for a status that was made after this call.
    pub async fn await_cause(&self, cause: &str) -> Result<()> {
        let asked = Timestamp::now();
        let time = |at: &Value| at.as_str()?.parse::<Timestamp>().ok();
        let is_right =
            |status: &Value| status["cause"] == cause && time(&status["at"]) > Some(asked);
        self.await_answer("/v1/status", is_right).await.map(drop)
    }

    /// Waits until everything committed so far has been through the stream.
    pub async fn await_watermark(&self) -> Result<()> {
        let asked = Timestamp::now();
        eventually(async || {
            let record: String =
                self.tell_redis(&["HGET", "lastroom:1:{state}:trust", "json"]).await?;
            let watermark: Timestamp =
                serde_json::from_value(serde_json::from_str::<Value>(&record)?["mark"].take())?;
            ensure!(watermark > asked, "the watermark is still {watermark}");
            let deferred: u64 =
                self.tell_redis(&["ZCARD", "lastroom:1:{state}:deferred:bulk:order"]).await?;
            ensure!(deferred == 0, "{deferred} re-reads are deferred");
            Ok(())
        })
        .await
    }

    /// The kinds of every incident so far, oldest first.
    pub async fn incident_kinds(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("select sign from lastroom.incidents order by id")
            .fetch_all(&self.pool)
            .await?)
    }

    pub async fn await_incident(&self, kind: &str) -> Result<()> {
        self.await_true(&format!("exists (select from lastroom.incidents where sign = '{kind}')"))
            .await
    }
}
