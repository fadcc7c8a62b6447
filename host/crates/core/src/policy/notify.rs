//! Which notifications a policy asks for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::keep_unknown_fields;

/// An endpoint, and what it is told about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = keep_unknown_fields)]
pub struct Subscription {
    /// The name that the operator has given the endpoint.
    pub endpoint: String,
    /// The default is all topics.
    // kubectl and Helm read YAML 1.1, in which a bare `on` is the boolean, even as a key.
    #[serde(default, alias = "true", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<Topic>")]
    pub on: Option<Vec<Topic>>,
}

impl Subscription {
    /// Whether the endpoint is told about `topic`.
    pub fn covers(&self, topic: Topic) -> bool {
        self.on.as_ref().is_none_or(|topics| topics.contains(&topic))
    }
}

/// What a notification is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Topic {
    /// A new image has gone in.
    Updated,
    /// An image waits for `tagwire approve`.
    AwaitingApproval,
    /// A check has refused an image.
    Refused,
    /// An update or a rollout has failed, or could not be written.
    Failed,
    /// An update has been taken back.
    RolledBack,
    /// A rollout is complete, or an update outside any rollout has proved healthy.
    Finished,
    /// An update waits in a pull request.
    PullRequestOpened,
}
