//! The folder of installed programs, shared between processes.

use std::env;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

use super::{KUBERNETES_VERSION, Program, find_in};

/// A program appears here by a rename, so whatever is here is complete.
pub(super) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub(super) fn from_env() -> Result<Self> {
        let root = match env::var_os("TAGWIRE_PROGRAMS_DIR").filter(|root| !root.is_empty()) {
            Some(root) => path::absolute(root)?,
            None => Path::new(env!("CARGO_MANIFEST_DIR"))
                .ancestors()
                .nth(2)
                .context("this crate is not two folders below a workspace")?
                .join("target/cluster-programs"),
        };
        Ok(Self::under(&root))
    }

    pub(super) fn under(root: &Path) -> Self {
        Self { folder: root.join(format!("kubernetes-{KUBERNETES_VERSION}")) }
    }

    /// The path of `program`. If it is missing, `install` gets an empty staging folder, and returns
    /// the folder within it that holds the executable. One installer runs at a time.
    pub(super) fn get_or_install(
        &self,
        program: Program,
        install: impl FnOnce(&Path) -> Result<PathBuf>,
    ) -> Result<PathBuf> {
        if let Some(path) = self.get(program) {
            return Ok(path);
        }
        let _lock = self.lock().with_context(|| format!("locking {}", self.folder.display()))?;
        if let Some(path) = self.get(program) {
            return Ok(path);
        }

        let staging = self.folder.join("staging");
        // An interrupted install leaves it behind.
        let _ = fs::remove_dir_all(&staging);
        fs::create_dir(&staging).with_context(|| format!("creating {}", staging.display()))?;
        let installed = install(&staging).and_then(|folder| self.adopt(&folder));
        let _ = fs::remove_dir_all(&staging);
        installed?;
        self.get(program).with_context(|| format!("the install held no executable {program}"))
    }

    fn get(&self, program: Program) -> Option<PathBuf> {
        find_in([&self.folder], program.name())
    }

    fn lock(&self) -> Result<File> {
        fs::create_dir_all(&self.folder)?;
        let file = File::create(self.folder.join("lock"))?;
        file.lock()?;
        Ok(file)
    }

    /// Takes every program in `folder`, since one package can hold several.
    fn adopt(&self, folder: &Path) -> Result<()> {
        for program in Program::ALL {
            if let Some(staged) = find_in([folder], program.name()) {
                fs::rename(staged, self.folder.join(program.name()))
                    .with_context(|| format!("moving {program} to {}", self.folder.display()))?;
            }
        }
        Ok(())
    }
}
