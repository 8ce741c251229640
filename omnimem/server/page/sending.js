// Send any number of files to an upload, in requests that the server takes, and have a job index them.

import { post, uploadLimit } from "./api.js";
import { folderOf, pathOf, totalSize } from "./files.js";
import { size } from "./format.js";

const [BATCH_FILES, BATCH_BYTES, MOST_LISTED] = [200, 32e6, 1000];
const LAST_SECOND = 2 ** 33;

export const modifiedAt = (file) => Math.min(Math.max(0, file.lastModified / 1000), LAST_SECOND);

/** A file with its share of a request's headers and listing. */
const weight = ({ file, path }) => file.size + 400 + 3 * path.length;

/** Each file with a path of its own. Of namesakes, the later ones go into a numbered folder, and so stay together. */
export function withPaths(files) {
  const seen = new Map();
  return files.map((file) => {
    const path = pathOf(file);
    seen.set(path, (seen.get(path) ?? 0) + 1);
    return { file, path: seen.get(path) > 1 ? `(${seen.get(path)})/${path}` : path };
  });
}

/** Gives the job. `query` names the upload, and `onProgress` is told the bytes sent and their total. */
export async function send(items, query, dateOrder, { signal, onProgress }) {
  const limit = await uploadLimit(signal);
  const [wanted, hidden, failed] = [[], new Set(), []];
  const tooLarge = (file) =>
    `it has ${size(file.size)}, and the server takes ${limit / 1e6} MB at once; ` +
    "raise its --max-upload, or follow the folder";
  for (const item of items) {
    const hiddenPart = folderOf(item.file) && /^.*?\/\.[^/]*/.exec(item.path)?.[0];
    if (hiddenPart) hidden.add(hiddenPart);
    else if (weight(item) > limit) failed.push({ source: item.path, reason: tooLarge(item.file) });
    else wanted.push(item);
  }
  const total = totalSize(wanted.map(({ file }) => file));
  let sent = 0;
  for (const batch of batches(wanted, Math.min(limit, BATCH_BYTES))) {
    const bytes = totalSize(batch.map(({ file }) => file));
    const form = await formOf(batch, failed);
    const options = { query, signal, onProgress: (some, all) => onProgress(sent + (bytes * some) / all, total) };
    if (form.has("files")) await post("uploads/files", form, options);
    onProgress((sent += bytes), total);
  }
  signal.throwIfAborted();
  const skipped = [...hidden].map((source) => ({ source, reason: "it is hidden" }));
  return post("uploads/index", { date_order: dateOrder, failed: capped(failed), skipped: capped(skipped) }, { query });
}

function* batches(items, limit) {
  let [batch, bytes] = [[], 0];
  for (const item of items) {
    if (batch.length && (batch.length === BATCH_FILES || bytes + weight(item) > limit)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(item);
    bytes += weight(item);
  }
  if (batch.length) yield batch;
}

/** A file that the browser can no longer read would break the whole request, so it goes to `failed`. */
async function formOf(batch, failed) {
  const reads = await Promise.allSettled(batch.map(({ file }) => file.slice(0, 1).arrayBuffer()));
  const [form, files] = [new FormData(), []];
  for (const [at, { file, path }] of batch.entries()) {
    if (reads[at].status === "rejected") {
      failed.push({ source: path, reason: "it was moved or changed after it was chosen; choose it again" });
      continue;
    }
    form.append("files", file, "file");
    files.push({ path, modified: modifiedAt(file) });
  }
  form.append("listing", JSON.stringify({ files }));
  return form;
}

function capped(list) {
  const rest = { source: `${list.length - MOST_LISTED} more files`, reason: "they were not sent, for like reasons" };
  return list.length > MOST_LISTED ? [...list.slice(0, MOST_LISTED), rest] : list;
}
