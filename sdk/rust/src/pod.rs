//! Pod specs and their containers.

use serde_json::Value;

use crate::{Object, Path};

/// A pod spec inside an object.
#[derive(Clone, Debug)]
pub struct PodSpec<'a> {
    object: &'a Object,
    path: Path,
    /// At least the names and images of its containers, its pull secrets and its service account.
    pub(crate) excerpt: &'a Value,
}

impl<'a> PodSpec<'a> {
    pub(crate) fn new(object: &'a Object, path: Path, excerpt: &'a Value) -> Self {
        Self { object, path, excerpt }
    }

    /// Its JSON.
    pub fn value(&self) -> &'a Value {
        self.object.pointer(self.path.as_str()).unwrap_or(&Value::Null)
    }

    /// Its path in the object.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// All of its containers, init containers first.
    pub fn containers(&self) -> Vec<Container<'a>> {
        let lists = [("initContainers", true), ("containers", false)];
        let containers = lists.into_iter().flat_map(|(list, is_init)| {
            let entries = self.excerpt[list].as_array().into_iter().flatten().enumerate();
            entries.filter(|(_, entry)| entry.is_object()).map(move |(index, entry)| Container {
                name: entry["name"].as_str().unwrap_or_default(),
                image: entry["image"].as_str().unwrap_or_default(),
                is_init,
                index,
                image_path: self.path.join(list).with_key(index).with_key("image"),
            })
        });
        containers.collect()
    }

    /// The container or init container with this name.
    pub fn container(&self, name: &str) -> Option<Container<'a>> {
        self.containers().into_iter().find(|container| container.name == name)
    }
}

/// A container or an init container.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Container<'a> {
    /// Its name. Some custom kinds allow an empty one.
    pub name: &'a str,
    /// Its image, which may be a blank placeholder.
    pub image: &'a str,
    /// Whether it is an init container.
    pub is_init: bool,
    /// Its position in its own list.
    pub index: usize,
    /// The path of its image, for [`Plan::set_image`](crate::Plan::set_image).
    pub image_path: Path,
}
