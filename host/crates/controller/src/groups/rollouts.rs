//! Takes the next step in a series of rollouts, and writes it.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use tagwire_core::{
    ApiError,
    object::{Key, ObjectKey},
    policy::{Policy, RolloutSettings},
    rollout::{Fitness, Next, Phase, Rollout, RolloutSpec, RolloutStatus, Round, Standing},
};
use tagwire_engine::store::{Group, RolloutFollowers, SeriesState};

use super::{GroupWorker, UNTIL_LISTED};

/// An active rollout has timers of its own, such as for a place that is not used.
const RECHECK: Duration = Duration::from_secs(2);
const CONCURRENT_EXAMINATIONS: usize = 4;

impl GroupWorker {
    /// Returns when to do it again, even if nothing changes.
    pub(super) async fn sync_series(
        &self,
        group: &Group,
        key: &Key,
    ) -> Result<Option<Duration>, ApiError> {
        let Some(state) = self.store().series_state(group, key) else {
            return Ok(Some(UNTIL_LISTED));
        };
        let (SeriesState { policy, series, wanted }, now) = (state, Timestamp::now());
        if policy.as_ref().is_some_and(|policy| policy.error.is_some()) {
            // Its followers are held, and the rollout goes on once it is fixed.
            return Ok(None);
        }
        let settings = policy.as_ref().and_then(|policy| policy.spec.rollout.as_ref());
        let images: Vec<_> = wanted.iter().map(|(image, _)| &**image).collect();
        match (series.next(&images), settings) {
            (Next::Advance(rollout) | Next::Supersede(rollout, _), None) => {
                let ended = rollout.status.ended(
                    Phase::Superseded,
                    "its policy has no `rollout` any more",
                    now,
                );
                self.set_status(rollout, ended).await?;
            }
            (Next::Halt(rollout, halted), _) => {
                let RolloutStatus { phase, message, rolls_back, failed_on, .. } =
                    halted.status.clone();
                let status = RolloutStatus {
                    rolls_back,
                    failed_on,
                    ..rollout.status.ended(phase, &message, now)
                };
                self.set_status(rollout, status).await?;
            }
            (Next::Rest, _) | (_, None) => {}
            (Next::Advance(rollout), Some(settings)) => {
                self.advance(group, rollout, settings).await?;
            }
            (Next::Supersede(rollout, newer), _) => {
                let message = format!(
                    "{newer} has taken over, since it had stalled: {}",
                    rollout.status.message
                );
                self.set_status(rollout, rollout.status.ended(Phase::Superseded, &message, now))
                    .await?;
            }
            (Next::Reopen(rollout), _) => {
                let status = &rollout.status;
                let is_complete = status.phase == Phase::Complete;
                self.set_status(
                    rollout,
                    if is_complete { status.continued(now) } else { status.restarted(now) },
                )
                .await?;
            }
            (Next::Create(image), _) => {
                let source =
                    wanted.iter().find(|(own, _)| own == image).map(|(_, source)| source.clone());
                let spec = RolloutSpec {
                    source: source.unwrap_or_default(),
                    ..RolloutSpec::of(key, image, &self.shard)
                };
                self.create(&spec.key(&key.namespace), json!(spec)).await?;
            }
        }

        for rollout in
            series.own.iter().filter(|own| own.status.phase.is_halted() && own.status.updated > 0)
        {
            let followers = self.store().rollout_followers(group, rollout, Duration::ZERO);
            let settings = &RolloutSettings::default();
            self.set_status(rollout, self.round(settings, &followers).recount(&rollout.status))
                .await?;
        }
        for rollout in series.spent(policy.is_some(), now) {
            self.delete(&rollout.key, &rollout.version).await?;
        }
        Ok(series.active().map(|_| RECHECK))
    }

    async fn advance(
        &self,
        group: &Group,
        rollout: &Rollout,
        settings: &RolloutSettings,
    ) -> Result<(), ApiError> {
        let (store, engine) = (self.store(), &self.workers.engine);
        let mut followers = store.rollout_followers(group, rollout, settings.timing().soak);
        loop {
            let (status, to_examine) = self.round(settings, &followers).advance(&rollout.status);
            if to_examine.is_empty() {
                return self.set_status(rollout, status).await;
            }
            let keys: Vec<_> = to_examine
                .into_iter()
                .filter_map(|name| Some((Arc::clone(followers.keys.get(&name)?), name)))
                .collect();
            let examine =
                |(key, name): (Key, String)| async move { (engine.fitness(&key).await, key, name) };
            let mut results =
                stream::iter(keys).map(examine).buffer_unordered(CONCURRENT_EXAMINATIONS);
            let mut unknown = None;
            while let Some((fitness, key, name)) = results.next().await {
                match &fitness {
                    Fitness::Unknown(_) => unknown = Some(fitness.clone()),
                    _ => store.set_fitness(&key, fitness.clone()),
                }
                followers.standings.insert(name, Standing::Wants(Some(fitness)));
            }
            // The others would most likely fail alike. All are asked again at the next round.
            for standing in
                followers.standings.values_mut().filter(|own| **own == Standing::Wants(None))
            {
                *standing = Standing::Wants(unknown.clone());
            }
        }
    }

    fn round<'a>(
        &self,
        settings: &'a RolloutSettings,
        followers: &'a RolloutFollowers,
    ) -> Round<'a> {
        Round {
            settings,
            followers: &followers.standings,
            leading_since: self.leading_since,
            now: Timestamp::now(),
        }
    }

    async fn set_status(&self, rollout: &Rollout, status: RolloutStatus) -> Result<(), ApiError> {
        if status == rollout.status {
            return Ok(());
        }
        self.replace(&rollout.key, &rollout.version, ("status", json!(status))).await?;
        if (status.phase, status.wave) != (rollout.status.phase, rollout.status.wave) {
            let (kind, name) =
                (Policy::kind(&rollout.key.namespace), rollout.spec.policy.as_str().into());
            let key = ObjectKey { kind, namespace: rollout.key.namespace.clone(), name };
            let policy = self.store().policy_with_count(&Arc::new(key)).map(|(policy, _)| policy);
            self.journal.record_rollout(rollout, &status, policy.as_deref());
        }
        Ok(())
    }
}
