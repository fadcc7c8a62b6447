//! A cluster full of Deployments that follow tags, and a watch that sees their updates.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::Command,
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tagwire_cluster::{Api, ControlPlane};
use tagwire_rig::{Namespace, Rig, manifests::DEPLOYMENT};

use super::{
    sources::{Move, Sources},
    workload,
};

/// The source that every tenth Deployment follows. Those Deployments also have its name as a label.
pub const CROWD: &str = "crowd";
/// The source with one follower.
pub const SINGLE: &str = "single";
pub const ALL_DEPLOYMENTS: &str = "/apis/apps/v1/deployments";

/// The same as tagwire's default number of workers.
const CONNECTIONS: usize = 8;
const NAMESPACES: u32 = 10;

/// Which Deployments have a trigger.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Share {
    All,
    /// Eleven in a hundred.
    Few,
}

pub struct Fleet<S: ?Sized = dyn Sources> {
    pub rig: Rig,
    pub plane: ControlPlane,
    pub binary: PathBuf,
    pub teams: Vec<Namespace>,
    pub size: u32,
    /// The newest image of each source.
    images: Mutex<HashMap<String, String>>,
    share: Share,
    pub sources: S,
}

/// A watch on all Deployments. It receives each change with the time at which it was seen.
pub struct DeploymentWatch(Receiver<(Instant, String)>);

impl<S: Sources> Fleet<S> {
    pub fn new(
        binary: &Path,
        share: Share,
        sources: impl FnOnce(&Rig) -> Result<S>,
    ) -> Result<Self> {
        let plane = ControlPlane::start()?;
        let rig = Rig::new(&plane, binary)?;
        rig.install_own_crds()?;
        let sources = sources(&rig)?;
        let quiet = (0..sources.quiet_ones()).map(|number| format!("quiet-{number}"));
        let (names, images) = (
            quiet.chain([CROWD.into(), SINGLE.into()]).collect::<Vec<_>>(),
            Mutex::new(HashMap::new()),
        );
        in_parallel(&names, |name| {
            sources.create(name).map(|image| _ = images.lock().insert(name.clone(), image))
        })?;
        let teams = (0..NAMESPACES).map(|number| rig.namespace(&format!("team-{number}")));
        let teams = teams.collect::<Result<_>>()?;
        Ok(Self { rig, plane, binary: binary.to_owned(), teams, size: 0, images, share, sources })
    }
}

impl<S: Sources + ?Sized> Fleet<S> {
    /// Creates Deployments until there are `size`. Each new one already has its tag's image.
    pub fn grow_to(&mut self, size: u32) -> Result<()> {
        let images = self.images.lock().clone();
        in_parallel(&(self.size..size).collect::<Vec<_>>(), |&number| {
            let (source, mut random) = (self.source_of(number), Rng::with_seed(number.into()));
            let mut object =
                workload::deployment(&format!("app-{number}"), &images[&source], &mut random);
            if self.has_a_trigger(number) {
                object = self.sources.followed_by(&source, object);
            }
            object["metadata"]["labels"]["stream"] = json!(source);
            self.teams[(number / 10 % NAMESPACES) as usize].create(&object).map(drop)
        })?;
        self.size = size;
        Ok(())
    }

    pub fn followers(&self) -> usize {
        (0..self.size).filter(|number| self.has_a_trigger(*number)).count()
    }

    /// The follower of [`SINGLE`].
    pub fn single(&self) -> Result<Value> {
        self.teams[0].get(DEPLOYMENT, "app-1")
    }

    pub fn crowd(&self) -> u32 {
        self.size.div_ceil(10)
    }

    /// The mean size of a Deployment, in bytes of JSON as the API server sends it.
    pub fn mean_size(&self) -> Result<usize> {
        Ok(self.rig.api.text(ALL_DEPLOYMENTS)?.len() / self.size as usize)
    }

    pub fn move_tag(&self, name: &str) -> Result<Move> {
        self.move_with(name, |sources| sources.advance(name))
    }

    pub fn move_with(&self, name: &str, advance: impl FnOnce(&S) -> Result<Move>) -> Result<Move> {
        let moved = advance(&self.sources)?;
        self.images.lock().insert(name.to_owned(), moved.image.clone());
        Ok(moved)
    }

    /// A command that an administrator runs.
    pub fn operate(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).env("KUBECONFIG", self.plane.kubeconfig());
        command
    }

    /// Starts a watch that sees the changes from now on.
    pub fn watch_deployments(&self) -> Result<DeploymentWatch> {
        DeploymentWatch::start(&self.rig.api)
    }

    fn has_a_trigger(&self, number: u32) -> bool {
        self.share == Share::All || number.is_multiple_of(10) || number % 100 == 1
    }

    fn source_of(&self, number: u32) -> String {
        match number {
            1 => SINGLE.into(),
            _ if number.is_multiple_of(10) => CROWD.into(),
            _ => format!("quiet-{}", number / 10 % self.sources.quiet_ones()),
        }
    }
}

impl DeploymentWatch {
    pub fn start(api: &Api) -> Result<Self> {
        let list: Value = api.get(&format!("{ALL_DEPLOYMENTS}?limit=1"))?;
        let version = list["metadata"]["resourceVersion"].as_str().context("no version")?;
        let watch = api.stream(&format!("{ALL_DEPLOYMENTS}?watch=1&resourceVersion={version}"))?;
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(watch).lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send((Instant::now(), line)))
        });
        Ok(Self(receiver))
    }

    /// Waits until `count` Deployments have `image`, and returns when the first and the last got
    /// it.
    pub fn wait_for_image(&self, image: &str, count: u32) -> Result<(Instant, Instant)> {
        let (field, mut times) = (format!(r#""image":"{image}""#), Vec::new());
        while times.len() < count as usize {
            let next = self.0.recv_timeout(Duration::from_mins(5));
            let (time, line) =
                next.with_context(|| format!("{} of {count} got {image}", times.len()))?;
            times.extend(line.contains(&field).then_some(time));
        }
        Ok((times[0], times[times.len() - 1]))
    }

    /// How long `moved` took to reach the last of `count` followers.
    pub fn time(&self, moved: &Move, count: u32) -> Result<Duration> {
        Ok(self.wait_for_image(&moved.image, count)?.1 - moved.at)
    }
}

/// Does `work` for each item, over several connections.
pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let work = &work;
    thread::scope(|scope| {
        let share = |first| {
            scope.spawn(move || items.iter().skip(first).step_by(CONNECTIONS).try_for_each(work))
        };
        let threads: Vec<_> = (0..CONNECTIONS).map(share).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().ok().context("a thread panicked")?)
    })
}
