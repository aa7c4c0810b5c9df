// Calls to the controller. Each carries the proof, without which the cookie opens nothing.
// The proof is in localStorage, which unlike a cookie belongs to this port alone.

export const PROOF_KEY = "onggi.proof.v1";

export const proof = () => localStorage.getItem(PROOF_KEY);

/** A template tag that keeps each value within its own part of the address. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

class ApiError extends Error {
  constructor(status, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
  }
}

export async function request(method, url, { body, signal } = {}) {
  const signingIn = method === "POST" && url === "/console/session";
  const sent = signingIn ? null : proof();
  const headers = sent ? { "X-Onggi-Proof": sent } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(url, { method, headers, body, signal }).catch(() => {
    throw new ApiError(0, "The server does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401 && sent && sent === proof()) {
    localStorage.removeItem(PROOF_KEY);
    dispatchEvent(new Event("signedout"));
  }
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.message ?? `The server answered ${response.status}.`);
}

export const send = async (method, url, body) => (await request(method, url, { body })).json();

export const get = async (url, signal) => (await request("GET", url, { signal })).json();

export function openSocket(url) {
  const socket = new WebSocket(location.origin.replace(/^http/, "ws") + url, ["onggi", `proof.${proof()}`]);
  socket.binaryType = "arraybuffer";
  return socket;
}
