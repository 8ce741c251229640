// Thumbnails, pictures, and players and documents that open at a matching second or page.

import { mediaUrl } from "./api.js";
import { button, h, icon, marked } from "./dom.js";
import { clock, described, excerpt } from "./format.js";

const MOMENTS = 4;
const CLIP_SECONDS = 120;
const PASSAGE = 1000;

const originalUrl = (media) => mediaUrl(media.id);
const pictureUrl = (media, side, at) => mediaUrl(`${media.id}/picture`, { side, [media.pages ? "page" : "second"]: at });
const isUnseen = ({ modality, pages }) => modality === "audio" || (modality === "document" && !pages);

export function thumbnail(media) {
  const length = media.duration != null && h("span.length", icon("play"), clock(media.duration));
  return h(`div.thumbnail.${media.modality}`, isUnseen(media) ? icon(media.modality) : picture(media, 384), length);
}

/** A file at full width, and a list of the `matches` in it. A timed or paged one moves it there, and calls `onMove`. */
export function exhibit(media, matches = [], phrase = "", onMove = () => {}) {
  const own = matches.filter((match) => match.media?.id === media.id);
  const start = own.find((match) => match.start != null)?.start ?? 0;
  const page = own.find((match) => match.page)?.page;
  const stage = { image: photo, document: pages }[media.modality]?.(media, page) ?? player(media, start);
  const line = (match) => {
    const { start, page, text, speaker } = match;
    const move = () => {
      onMove(match);
      if (page) stage.turnTo(page);
      else stage.playFrom(start);
    };
    const quoted = marked(excerpt(described(text), page ? PASSAGE : undefined), phrase);
    const words = h("span", { dir: "auto" }, speaker ? `${speaker}: ` : "", quoted);
    if (page) {
      const label = `Page ${page}`;
      return h("li", media.pages ? button(".chip", move, label) : h("span.chip", label), words);
    }
    if (media.modality === "image" || start == null) return text && h("li", words);
    return h("li", button(".chip", move, icon("play"), clock(start)), words);
  };
  const lines = distinct(own).slice(0, MOMENTS).map(line).filter(Boolean);
  return {
    stage: h(`div.stage.${media.modality}`, stage.elements),
    moments: lines.length > 0 && h("ul.moments", lines),
    playFrom: stage.playFrom,
  };
}

/** Where a player is in its file. One that stands in for another plays an excerpt. */
export const secondOf = (player) => Number(player.dataset.from ?? 0) + player.currentTime;

/** A player of a file's sound between two seconds. */
export function excerptPlayer(id, start, end, label) {
  const src = mediaUrl(`${id}/clip`, { start, end: Math.min(end, start + CLIP_SECONDS) });
  return h("audio", { controls: true, preload: "none", src, "aria-label": label, "data-from": start });
}

export function download(media) {
  return h("a", { href: originalUrl(media), download: media.name }, media.name);
}

/** Leaves out a match that adds neither words nor a second of its own. */
function distinct(matches) {
  const together = (one, other) => Math.floor(one.start) === Math.floor(other.start);
  const covers = (other, one, isEarlier) => (other.text === one.text ? isEarlier : !one.text);
  return matches.filter((one, at) => !matches.some((other, i) => together(one, other) && covers(other, one, i < at)));
}

function picture(media, side, at) {
  const image = h("img", {
    loading: "lazy",
    fetchpriority: "low",
    alt: excerpt(media.caption ? described(media.caption) : media.name),
    src: pictureUrl(media, side, at),
    onerror: () => image.replaceWith(h("span.unavailable", icon("image"), "No preview")),
  });
  return image;
}

function photo(media, page) {
  return { elements: h("a", { href: pictureUrl(media, 4096, page), target: "_blank" }, picture(media, 1024, page)) };
}

/** The server draws a PDF's pages. No document is ever opened here, where it could run. */
function pages(media, first) {
  if (!media.pages) return { elements: [icon("document"), download(media)] };
  const frame = h("div", photo(media, first).elements);
  return { elements: frame, turnTo: (page) => frame.replaceChildren(photo(media, page).elements) };
}

function player(media, start) {
  const isVideo = media.modality === "video";
  const element = h(media.modality, {
    controls: true,
    playsinline: isVideo,
    preload: "metadata",
    "aria-label": media.name,
    poster: isVideo && pictureUrl(media, 1024, start),
    src: `${originalUrl(media)}#t=${start}`,
    onerror: () => (substitute = replace(element, media, start)),
  });
  let substitute = null;

  function playFrom(second) {
    if (substitute) substitute = replace(substitute, media, second);
    else element.currentTime = second;
    (substitute?.querySelector("audio") ?? element).play().catch(() => {}); // a failure shows through `onerror`
  }
  return { elements: [!isVideo && icon("audio"), element], playFrom };
}

/** Where the browser cannot play a format, the server cuts the frame and the sound at that second. */
function replace(element, media, start) {
  const substitute = h(
    "div.substitute",
    media.modality === "video" && picture(media, 1024, start),
    excerptPlayer(media.id, start, Infinity, media.name),
    h("p", "This browser cannot play ", download(media), `. Here is an excerpt from ${clock(start)}.`),
  );
  element.replaceWith(substitute);
  return substitute;
}

// One player at a time.
document.addEventListener("play", ({ target }) => pausePlayers(target), true);

export function pausePlayers(except) {
  for (const one of document.querySelectorAll("audio, video")) if (one !== except) one.pause();
}
