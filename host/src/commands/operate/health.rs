//! Asking the controller how the last update of some objects is going, and waiting for the result.

use std::time::Duration;

use anyhow::{Context, bail};
use tagwire_core::{
    directive::Target,
    health::Health,
    inquiry::{HealthStatus, InquirySpec, ObjectStatus},
    object::ObjectKey,
};
use tagwire_k8s::Api;
use tokio::time::{Instant, sleep};

use super::inquire::Inquirer;
use crate::output::progress::Progress;

const INTERVAL: Duration = Duration::from_secs(1);

/// What a command waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// The last update has been healthy for its whole soak, or is long past.
    Soaked,
    /// The rollback that began at this time is healthy.
    RolledBack(jiff::Timestamp),
}

/// `None` if the object has had no update lately.
pub(super) async fn of(api: &Api, key: &ObjectKey) -> anyhow::Result<Option<HealthStatus>> {
    let question = InquirySpec { target: Some(Target::of(key)), ..InquirySpec::default() };
    let statuses = Inquirer::patient(api, &key.namespace)
        .ask(question)
        .await?
        .into_values()
        .flat_map(|own| own.objects);
    let mut followed = statuses.filter(ObjectStatus::is_followed).map(|own| own.health);
    followed.next().with_context(|| {
        format!("no plugin follows {key}, or you may not see it, so its health is not known")
    })
}

pub(super) fn describe(health: Option<&HealthStatus>) -> String {
    health.map_or_else(
        || "no update is under way".into(),
        |own| format!("{}: {}", own.state.name(), own.reason),
    )
}

/// Waits for each object in turn. It fails as soon as one has failed.
pub(super) async fn wait(
    api: &Api,
    keys: &[ObjectKey],
    goal: Goal,
    timeout: Duration,
) -> anyhow::Result<()> {
    let deadline = Instant::now() + timeout;
    for key in keys {
        let mut progress = Progress::default();
        loop {
            let health = of(api, key).await?.filter(|own| match goal {
                Goal::Soaked => true,
                Goal::RolledBack(at) => own.updated.as_second() >= at.as_second(),
            });
            let was_taken_back = health.as_ref().is_some_and(|own| own.is_rollback);
            let state = describe(health.as_ref());
            progress.show(&format!("{key}: {state}"))?;
            match (health.map(|own| own.state), goal) {
                (Some(Health::Failed), _) => bail!("{key} is not healthy: {state}"),
                (Some(_), Goal::Soaked) if was_taken_back => {
                    bail!("the update of {key} was rolled back")
                }
                (Some(Health::Healthy | Health::NoEvidence), _)
                | (Some(Health::Soaking), Goal::RolledBack(_))
                | (None, Goal::Soaked) => break,
                _ if Instant::now() >= deadline => {
                    bail!(
                        "{key} is not healthy after {}: {state}",
                        humantime::format_duration(timeout)
                    );
                }
                _ => sleep(INTERVAL).await,
            }
        }
    }
    Ok(())
}
