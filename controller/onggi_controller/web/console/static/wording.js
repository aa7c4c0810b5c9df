// Short words for times, amounts and states, as the CLI has them.

const AGES = [["d", 86400], ["h", 3600], ["min", 60]];

export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const age = AGES.find(([, size]) => seconds >= size);
  return age ? `${Math.floor(seconds / age[1])} ${age[0]} ago` : "just now";
}

export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function duration(from, to) {
  const seconds = Math.max(0, Math.round(((to ? new Date(to) : Date.now()) - new Date(from)) / 1000));
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const isAsleep = (workspace) => ["hibernated", "archived"].includes(workspace.status);

export function lastActive(workspace) {
  const own = workspace.sessions.filter((each) => !each.startup);
  const times = [workspace.createdAt, ...own.map((each) => each.lastActivityAt)];
  return Math.max(...times.map(Date.parse));
}

export function sessionState(session, workspace) {
  if (isAsleep(workspace) && session.exitCode === null) return "asleep";
  if (session.alive) return session.agentState ?? "running";
  if (session.outOfMemory) return "out of memory";
  return session.exitCode === null ? "ended" : `exit ${session.exitCode}`;
}

/** What keeps it awake, what it waits for, or why it stopped. */
export function stateNote({ status, heldAwakeBy, lastStop, message }) {
  if (status === "ready" && heldAwakeBy.length) return `Held awake by ${heldAwakeBy.join(", ")}`;
  return message || (lastStop && `Last stop: ${lastStop}`);
}

export function sharer({ role, owner }) {
  return role !== "owner" && `Shared by ${owner}${role === "watcher" ? ", read-only" : ""}`;
}
