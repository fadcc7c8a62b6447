//! Pull requests in Gitea.

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_cluster::wait_for;

use super::{APPS, repository_with, start};
use crate::{
    e2e::notifications::Chat,
    support::{Repository, Tool, World, wait_for_all},
};

/// The state and the title of each pull request, oldest first.
fn requests(repository: &Repository) -> Result<Vec<String>> {
    let all = repository.call("GET", "pulls?state=all&sort=oldest", &Value::Null)?;
    let line = |own: &Value| format!("{} {}", own["state"], own["title"]).replace('"', "");
    Ok(all.as_array().unwrap().iter().map(line).collect())
}

#[test]
fn one_request_follows_the_images_and_a_person_can_decline_it_take_it_over_or_merge_it()
-> Result<()> {
    let Some(repository) = repository_with(2, "")? else { return Ok(()) };
    let world = World::new()?;
    let shop = &world.shop;
    repository.add_policy(shop, &json!({"writeBack": {"pullRequest": true}}))?;
    let _syncing = repository.keep_syncing(&world, Tool::Kustomize)?;
    let chat = Chat::start();
    let notify = chat.flag(&world, json!({"default": [{"endpoint": "json"}]}))?;
    let host = start(&world, &repository, &[&notify])?;
    let offer = |image: &str, number: u32| {
        shop.move_tag("app:main", image)?;
        let url = repository.url().replace(".git", &format!("/pulls/{number}"));
        let note = format!("{image} waits for {url} to be merged");
        ["web-0", "web-1"]
            .iter()
            .try_for_each(|own| shop.wait_for_event(own, "PullRequestOpened", &note).map(drop))
    };
    let head = |number: u32| {
        anyhow::Ok(repository.call("GET", &format!("pulls/{number}"), &Value::Null)?["head"].take())
    };

    offer("app:1", 1)?;
    offer("app:2", 1)?;
    chat.wait_for("PullRequestOpened", "/pulls/1 to be merged")?;
    let branch = head(1)?["ref"].as_str().unwrap().to_owned();
    let commits = || repository.pull(&branch).git(&["log", "--format=%s %h", "origin/main..HEAD"]);
    let pushed = commits();
    assert!(pushed.starts_with("Update app to 2") && pushed.lines().count() == 1, "{pushed}");

    drop(host);
    let _host = start(&world, &repository, &[])?;
    wait_for("the new host to find the request", || {
        world
            .run(&["explain", "-n=shop", "deploy/web-0"])
            .stdout
            .contains("/pulls/1 to be")
            .then_some(())
    })?;
    assert_eq!((requests(&repository)?, commits()), (vec!["open Update app to 2".into()], pushed));

    repository.call("PATCH", "pulls/1", &json!({"state": "closed"}))?;
    shop.wait_for_event("web-0", "Declined", "app:2 stays out of main")?;
    offer("app:3", 2)?;
    world.run(&["block", "-n=shop", "app:3"]).shows(0, &[]);
    wait_for("the request to be withdrawn", || {
        (requests(&repository).ok()?[1] == "closed Update app to 3").then_some(())
    })?;

    offer("app:4", 3)?;
    repository.pull(&branch).desk.write("prod/NOTES", "4 needs a new table.");
    repository.commit("Add a note", &branch);
    let pushed = commits();
    shop.move_tag("app:main", "app:5")?;
    shop.wait_for_event("web-0", "AwaitingGit", "merge or close it to let app:5 go on")?;
    assert_eq!((repository.titles(), commits()), (vec!["Begin".into()], pushed));

    let merge = |number: u32| {
        let (path, body) = (format!("pulls/{number}/merge"), json!({"Do": "squash"}));
        wait_for("Gitea to allow the merge", || repository.call("POST", &path, &body).ok())
    };
    merge(3)?;
    shop.wait_for_event("web-0", "ImageUpdated", "app:4")?;
    offer("app:5", 4)?;
    merge(4)?;
    wait_for_all(shop, "app:5")?;
    let closed: Vec<_> = (2..6).map(|own| format!("closed Update app to {own}")).collect();
    assert_eq!(requests(&repository)?, closed);
    assert_eq!(repository.pull("main").text(APPS).matches("app:5").count(), 2);
    Ok(())
}
