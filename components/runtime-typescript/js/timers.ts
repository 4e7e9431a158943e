type Callback = (...values: unknown[]) => void;

interface Timer {
  due: number;
  run: () => void;
}

const timers = new Map<number, Timer>();
let lastId = 0;

function dueIn(delay: number): number {
  return performance.now() + Math.max(Number(delay) || 0, 0);
}

export function setTimeout(callback: Callback, delay = 0, ...values: unknown[]): number {
  timers.set(++lastId, { due: dueIn(delay), run: () => callback(...values) });
  return lastId;
}

export function setInterval(callback: Callback, delay = 0, ...values: unknown[]): number {
  const run = (): void => {
    timers.set(id, { due: dueIn(delay), run });
    callback(...values);
  };
  const id = setTimeout(run, delay);
  return id;
}

export function clearTimeout(id: number): void {
  timers.delete(id);
}

/** Waits for the next timer and runs it. False if there is none. */
export function runNextTimer(): boolean {
  let next: [number, Timer] | undefined;
  for (const entry of timers) {
    if (!next || entry[1].due < next[1].due) next = entry;
  }
  if (!next) return false;
  const [id, { due, run }] = next;
  timers.delete(id);
  native.sleep(Math.ceil(due - performance.now()));
  run();
  return true;
}
