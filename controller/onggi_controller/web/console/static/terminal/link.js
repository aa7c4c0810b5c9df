// The WebSocket to one session. It reconnects until the session or the page ends.
//
// It never wakes the workspace or holds it awake, so a forgotten page costs nothing. It reports what
// has been drawn, so that a flood waits in the sandbox. Input that cannot be sent is dropped: by the
// time the link is back, the screen that it was typed at may be gone.

import { openSocket, path } from "../api.js";

const FINISHED = 4003;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5000;
const QUIET_MS = 500;
const FRAME_BYTES = 16_384;
const MOST_COLS = 1000;
const MOST_ROWS = 500;

const clamped = (value, least, most) => Math.min(Math.max(Math.trunc(value) || least, least), most);

/** `report` hears "live", "lost" or "ended", the last with the exit status if there is one. */
export function link(signal, terminal, { id, name, readOnly }, report) {
  let socket, size, retry, quiet, ended;
  let delay = FIRST_RETRY_MS;
  let lacksScrollback = false;
  let heard = Promise.resolve();
  let drawn;

  const isOpen = () => socket.readyState === WebSocket.OPEN;
  const tell = (message) => isOpen() && socket.send(JSON.stringify(message));
  const tellSize = () => size && !readOnly && tell({ type: "resize", ...size });

  // A repaint comes without the scrollback, which can be long. It is fetched once the user pauses.
  function fetchScrollbackSoon() {
    clearTimeout(quiet);
    if (lacksScrollback) quiet = setTimeout(() => tell({ type: "scrollback" }), QUIET_MS);
  }

  async function obey(message) {
    await drawn;
    if (signal.aborted) return;
    if (message.type === "size") {
      terminal.resize(clamped(message.cols, 2, MOST_COLS), clamped(message.rows, 1, MOST_ROWS));
    } else if (message.type === "painted") {
      delay = FIRST_RETRY_MS;
      lacksScrollback = !message.scrollback;
      fetchScrollbackSoon();
      report("live");
    } else if (message.type === "exit") {
      ended = true;
      report("ended", Number.isInteger(message.code) ? message.code : undefined);
    }
  }

  function closed(code) {
    if (ended || signal.aborted) return;
    if (code === FINISHED) return report("ended");
    // If the workspace is asleep or gone, or the sign-in is over, the page's poll ends this link.
    report("lost");
    retry = setTimeout(connect, delay);
    delay = Math.min(delay * 2, LONGEST_RETRY_MS);
  }

  function connect() {
    const own = openSocket(path`/w/${id}/v1/terminal/${name}?paced=true&wake=false&readOnly=${readOnly}`);
    const inTurn = (step) => (heard = heard.then(step).catch(reportError));
    let shown = 0;

    function draw(bytes) {
      if (signal.aborted) return;
      drawn = new Promise((resolve) => terminal.write(bytes, resolve));
      drawn.then(() => own === socket && tell({ type: "shown", bytes: (shown += bytes.length) }));
    }

    socket = own;
    own.onopen = tellSize;
    own.onmessage = ({ data }) => inTurn(() => (typeof data === "string" ? obey(JSON.parse(data)) : draw(new Uint8Array(data))));
    own.onclose = ({ code }) => inTurn(() => closed(code));
  }

  connect();
  signal.addEventListener("abort", () => {
    clearTimeout(retry);
    socket.close();
  });
  return {
    type(bytes) {
      if (readOnly || !isOpen()) return;
      for (let start = 0; start < bytes.length; start += FRAME_BYTES) socket.send(bytes.subarray(start, start + FRAME_BYTES));
      fetchScrollbackSoon();
    },
    resize(cols, rows) {
      if (size?.cols === cols && size.rows === rows) return;
      size = { cols, rows };
      tellSize();
    },
  };
}
