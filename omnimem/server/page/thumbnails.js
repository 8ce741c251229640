// Fetch the grid's thumbnails a few at a time, the nearest first, and call off those that have been scrolled past.

import { mediaUrl } from "./api.js";
import { h, icon } from "./dom.js";

const AT_ONCE = 4; // a browser makes six connections, and other requests need some
const KEPT = 600; // the server forbids caching, so that nothing forgotten stays on a disk

const [loading, loaded] = [new Map(), new Map()];
let waiting = [];

/** A phone's HEIC holds a thumbnail of the smaller size, and takes a long time to decode for any other. */
const sideOf = ({ name }) => (devicePixelRatio > 1 && !/\.hei[cf]$/i.test(name) ? 512 : 320);

/** Each of the `wanted` has a `key`, a `media` and an `element` to be put in. Others are called off. */
export function fetchThumbnails(wanted, mayBegin) {
  const keys = new Set(wanted.map((one) => one.key));
  for (const [key, image] of loading) {
    if (keys.has(key)) continue;
    loading.delete(key);
    image.removeAttribute("src");
  }
  waiting = wanted.filter((one) => !put(one));
  if (mayBegin) begin();
}

export function dropThumbnails() {
  fetchThumbnails([], false);
  loaded.clear();
}

function put({ key, element }) {
  const image = loaded.get(key);
  if (!image) return false;
  if (image.parentNode !== element) element.prepend(image);
  loaded.delete(key);
  return Boolean(loaded.set(key, image));
}

function begin() {
  for (const { key, media } of waiting) {
    if (loading.size >= AT_ONCE) return;
    if (loading.has(key)) continue;
    const src = mediaUrl(`${media.id}/picture`, { side: sideOf(media) });
    const finish = (result) => {
      if (loading.get(key) !== image) return;
      loading.delete(key);
      loaded.set(key, result);
      if (loaded.size > KEPT) loaded.delete(loaded.keys().next().value);
      waiting = waiting.filter((one) => !put(one));
      begin();
    };
    const onerror = () => finish(h("span.unavailable", icon("image"), "No preview"));
    const onload = () => finish(image);
    const image = h("img", { src, alt: "", decoding: "async", draggable: "false", onload, onerror });
    loading.set(key, image);
  }
}
