// Images, times and numbers as people read them.

/**
 * The parts of an image reference.
 * @param {string} image
 */
export function parse(image) {
  const [name, digest = ""] = image.split("@");
  const [, repository, tag = ""] = /^(.*?)(?::([^:/]+))?$/s.exec(name) ?? [];
  return { repository, tag, digits: digest.replace(/^\w+:/, "").slice(0, 7) };
}

/**
 * The time since `time`, in one coarse unit.
 * @param {string | null | undefined} time
 */
export function age(time) {
  if (!time) return "";
  const seconds = Math.max(0, Math.floor((Date.now() - Date.parse(time)) / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)}h`;
  return `${Math.floor(seconds / 86400)}d`;
}

/**
 * Such as "1 object" and "2,000 objects".
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

/**
 * An Event's reason in words: "AwaitingApproval" becomes "Awaiting approval".
 * @param {string} reason
 */
export function words(reason) {
  return sentence(reason.replace(/(?<=[a-z])([A-Z])/g, (letter) => ` ${letter.toLowerCase()}`));
}

/**
 * A first word that is a name, such as `settings.image`, stays as it is.
 * @param {string} text
 */
export function sentence(text) {
  return text.replace(/^[a-z](?=[a-zA-Z]*(?:[,;:]? |$))/, (letter) => letter.toUpperCase());
}

/**
 * `text` with each digest cut to its first digits.
 * @param {string} text
 */
export function shortDigests(text) {
  return text.replace(/(sha256:[0-9a-f]{7})[0-9a-f]{57}/g, "$1");
}

/**
 * Whether each word of `search` is in one of `texts`.
 * @param {string} search
 * @param {(string | null | undefined)[]} texts
 */
export function matches(search, texts) {
  if (!search) return true;
  const all = texts.join(" ").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}
