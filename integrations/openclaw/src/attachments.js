// The files that the host says came with a message, ready for upload. No path is ever taken from the text.

import { openAsBlob } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, isAbsolute, join } from "node:path";

const PERCEIVED = /^(?:image|audio|video|sticker)\b/;
const MANAGED = /^media:\/\/inbound\/([^/\\]+)$/;

/** From the host's list. Documents are left out, and so, with a warning, is a file that cannot be read. */
export async function listedFiles({ stateFolder, warn }, media = []) {
  const files = [];
  for (const item of media.filter((one) => PERCEIVED.test(one.kind) || PERCEIVED.test(one.contentType))) {
    try {
      const path = pathOf(item, stateFolder);
      if (!(await stat(path)).isFile()) throw new Error(`${path} is not a file`);
      files.push({ name: basename(item.fileName ?? path), blob: await openAsBlob(path) });
    } catch (error) {
      warn(`An attachment is left out: ${error.message}. Send it again to have it remembered.`);
    }
  }
  return files;
}

/** Pictures that came as bytes. They are the first `count`: the host appends those that it found by a path. */
export function inlinePictures(content, count) {
  const blocks = Array.isArray(content) ? content.filter((block) => block.type === "image" && block.data) : [];
  return blocks.slice(0, count).map(({ data, mimeType = "image/jpeg" }, index) => ({
    name: `picture-${index + 1}.${mimeType.split("/")[1]}`,
    blob: new Blob([Buffer.from(data, "base64")]),
  }));
}

function pathOf({ path, url, workspaceDir }, stateFolder) {
  const source = path ?? url ?? "";
  const id = MANAGED.exec(source)?.[1];
  if (id) return join(stateFolder(), "media", "inbound", basename(decodeURIComponent(id)));
  if (isAbsolute(source)) return source;
  if (path && workspaceDir) return join(workspaceDir, path);
  throw new Error("OpenClaw has not downloaded it");
}
