// Calls to the server, and the queue of pictures.

const GONE = "The review has stopped. Run dpmbias review again; what was saved is in the file.";
// A browser opens six connections to a server. Pictures leave some free for decisions.
const PICTURES_AT_ONCE = 3;
const KEPT_PICTURES = 600;
const KEEPALIVE_BYTES = 60000;

async function request(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error(GONE);
  }
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** A change is sent so that it outlives the tab. */
export async function call(name, parameters = {}) {
  const body = JSON.stringify(parameters);
  const keepalive = name === "change" && body.length < KEEPALIVE_BYTES;
  const headers = { "Content-Type": "application/json" };
  return (await request(`api/${name}`, { method: "POST", headers, body, keepalive })).json();
}

const pictures = new Map(); // by address, the least lately wanted first
let waiting = [];
let running = 0;

/** A promise of the URL of a part of an image. Those of a lower `priority` are fetched first. */
export function picture(image, region, side, priority) {
  const address = `picture/${image}?region=${region.join(",")}&side=${Math.ceil(side)}`;
  const wanted = pictures.get(address) ?? { address, priority };
  wanted.priority = Math.min(wanted.priority, priority);
  pictures.delete(address);
  pictures.set(address, wanted);
  if (!wanted.url) {
    wanted.url = new Promise((resolve, reject) => Object.assign(wanted, { resolve, reject }));
    waiting.push(wanted);
    queueMicrotask(fetchPictures);
  }
  if (pictures.size > KEPT_PICTURES) {
    const [oldest] = pictures.values();
    pictures.delete(oldest.address);
    oldest.url.then(URL.revokeObjectURL, () => {});
  }
  return wanted.url;
}

/** Give up the pictures of these priorities that have not been asked for yet. */
export function forgetPictures(...priorities) {
  const isForgotten = (wanted) => priorities.includes(wanted.priority);
  for (const wanted of waiting.filter(isForgotten)) pictures.delete(wanted.address);
  waiting = waiting.filter((wanted) => !isForgotten(wanted));
}

async function fetchPictures() {
  if (running >= PICTURES_AT_ONCE || !waiting.length) return;
  const wanted = waiting.sort((a, b) => a.priority - b.priority).shift();
  running += 1;
  try {
    wanted.resolve(URL.createObjectURL(await (await request(wanted.address)).blob()));
  } catch (error) {
    pictures.delete(wanted.address);
    wanted.reject(error);
  }
  running -= 1;
  fetchPictures();
}
