// One photo or video over the whole window. Arrows and swipes lead through the others that the filters admit.

import { get, mediaUrl } from "./api.js";
import { startAt } from "./cards.js";
import { fill, h, icon } from "./dom.js";
import { filters, scope } from "./filters.js";
import { dotted, excerpt, moment, number } from "./format.js";
import { exhibit } from "./media.js";
import { change, state, unset, VIEWER } from "./state.js";
import { problem } from "./status.js";

const [REACH, MARGIN] = [25, 5]; // so many are listed on either side, and again when so few are left
const [SWIPE, CONTROLS] = [50, 72]; // pixels
const REPEAT_MS = 200; // browsers limit how often an address may change

const turn = (name, label, by) =>
  h(`button.turn.${name}`, { type: "button", "aria-label": label, onclick: () => step(by) }, icon(name));
const [newer, older] = [turn("left", "Previous", -1), turn("right", "Next", 1)];
const [frame, place, actions] = [h("div.frame", { tabindex: -1 }), h("span.place"), h("div.row")];
const caption = h("footer", { "aria-live": "polite" });
const close = h("button", { type: "button", "aria-label": "Close", onclick: () => viewer.close() }, icon("close"));

export const viewer = h(
  "dialog.viewer",
  { "aria-label": "Viewer" },
  h("header", close, place, actions),
  frame,
  newer,
  older,
  caption,
);

/** The picture that is shown, and its two neighbours, which are fetched once it has come. */
const slides = new Map();
let [listed, listing, within, current, onClose] = [null, null, null, null, null];

const keyOf = ({ record, nth, media }) => JSON.stringify([record, nth, media.id]);
const nth = () => Math.max(0, parseInt(state.nth, 10) || 0);
const indexOf = () => listed?.pictures.findIndex((one) => one.record === state.photo && one.nth === nth()) ?? -1;

/** The listener is given the last picture that was shown. */
export const onViewerClose = (listener) => (onClose = listener);

/** Shows the picture that the address names, or closes. */
export function showViewer() {
  if (state.view !== "photos" || state.photo === null) return viewer.close();
  if (!viewer.open) {
    viewer.showModal();
    frame.focus();
  }
  if (within !== scope() + state.edits) {
    within = scope() + state.edits;
    listed = null;
  }
  const at = indexOf();
  if (at < 0) {
    clear(h("p.waiting", { role: "status" }, "Loading…"));
    return list();
  }
  draw(at);
  const { offset, pictures, total } = listed;
  const runsOut = (offset > 0 && at < MARGIN) || (offset + pictures.length < total && at >= pictures.length - MARGIN);
  if (runsOut && !listing) list();
}

async function list() {
  listing?.abort();
  const { signal } = (listing = new AbortController());
  try {
    const query = { ...filters(), start: state.photo, offset: nth() - REACH, limit: 2 * REACH + 1 };
    listed = await get("pictures", query, signal);
    if (indexOf() < 0) gone();
    else draw(indexOf());
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 404) gone();
    else clear(problem(error, list));
  }
  listing = null;
}

/** If it was on show a moment ago, it has just been forgotten. */
function gone() {
  if (!current) return clear(h("p.unavailable", { role: "alert" }, "This picture is forgotten, or not among these."));
  current = null;
  change(unset(VIEWER), false);
}

function clear(...instead) {
  keep([]);
  fill(frame, instead);
  for (const region of [place, actions, caption]) fill(region);
  newer.hidden = older.hidden = true;
}

/** Calls off the other slides. */
function keep(pictures) {
  const keys = pictures.map(keyOf);
  for (const [key, slide] of slides) {
    if (keys.includes(key)) continue;
    slides.delete(key);
    slide.querySelector("img")?.removeAttribute("src");
  }
}

function draw(at) {
  const { pictures, offset, total } = listed;
  const { record, text, media } = (current = pictures[at]);
  const hadFocus = document.activeElement;
  keep(pictures.slice(Math.max(0, at - 1), at + 2));
  fill(place, `${number(offset + at + 1)} of ${number(total)}`);
  [newer.hidden, older.hidden] = [offset + at === 0, offset + at + 1 === total];
  if (frame.firstChild !== slideOf(current)) {
    fill(frame, slideOf(current));
    const opener = h("button", { type: "button", "data-record": record }, "Open the memory");
    const original = h("a", { href: mediaUrl(media.id), download: media.name }, "Download");
    fill(actions, original, startAt(opener, media.id, 0));
    const shows = !media.caption?.startsWith("tags: ") && media.caption;
    fill(
      caption,
      [text.trim(), shows].map((words) => words && h("p", { dir: "auto" }, excerpt(words, 200))),
      h("p.meta", dotted(moment(current.at), current.place, media.name)),
    );
  }
  if (!hadFocus.isConnected || hadFocus.hidden) frame.focus();
  if (!frame.querySelector(".slide > img:not(.sharp)")) preload();
}

function preload() {
  const at = indexOf();
  if (at < 0) return;
  const neighbours = [listed.pictures[at + 1], listed.pictures[at - 1]];
  neighbours.filter((one) => one?.media.modality === "image").forEach(slideOf);
}

/** The server draws every picture as a JPEG, so that HEIC and RAW show too. A video is made afresh each time. */
function slideOf(picture) {
  const { media, text } = picture;
  const key = keyOf(picture);
  if (slides.has(key) && (media.modality === "image" || slides.get(key).isConnected)) return slides.get(key);
  const slide = h("div.slide");
  slides.set(key, slide);
  if (media.modality === "video") {
    fill(slide, exhibit(media).stage).querySelector("video").autoplay = true;
    return slide;
  }
  const image = h("img", {
    src: mediaUrl(`${media.id}/picture`, { side: Math.ceil(Math.max(innerWidth, innerHeight) * devicePixelRatio) }),
    alt: excerpt(media.caption || text || media.name),
    draggable: "false",
    onload() {
      image.classList.add("sharp");
      if (slide.isConnected) preload();
    },
    onerror: () => fill(slide, h("p.unavailable", icon("image"), `${media.name} cannot be shown. It may have moved.`)),
  });
  return fill(slide, image, h("p.waiting", "Loading…"));
}

function step(by) {
  const next = indexOf() >= 0 && listed.pictures[indexOf() + by];
  if (next) change({ photo: next.record, nth: next.nth ? String(next.nth) : null }, false);
}

let pressed = 0;
viewer.addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!by || event.altKey || event.metaKey || event.target.matches("audio, video")) return;
  if (event.repeat && event.timeStamp - pressed < REPEAT_MS) return;
  pressed = event.timeStamp;
  step(by);
});

let touched = null;
frame.addEventListener("pointerdown", (event) => {
  const isOnControls = event.target.matches("audio, video") && event.offsetY > event.target.clientHeight - CONTROLS;
  touched = event.isPrimary && !isOnControls ? event : null;
});
frame.addEventListener("pointerup", ({ clientX, clientY }) => {
  const [across, down] = touched ? [clientX - touched.clientX, clientY - touched.clientY] : [0, 0];
  touched = null;
  if (Math.abs(across) > Math.max(SWIPE, Math.abs(down))) step(-Math.sign(across));
});
visualViewport.addEventListener("resize", () => frame.classList.toggle("zoomed", visualViewport.scale > 1));

viewer.addEventListener("close", () => {
  if (viewer.open) return;
  const last = current;
  listing?.abort();
  listed = listing = current = null;
  clear();
  if (state.view !== "photos") return;
  change(unset(VIEWER));
  if (last) onClose(last);
});
