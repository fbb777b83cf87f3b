// What a page knows beyond its address. Views watch it, and never write to each other.

export class Store {
  #watchers = [];

  constructor(now) {
    this.now = now;
  }

  set(values) {
    const changed = Object.keys(values).filter((name) => values[name] !== this.now[name]);
    this.now = { ...this.now, ...values };
    for (const [names, watcher] of this.#watchers)
      if (changed.some((name) => !names || names.includes(name))) watcher(this.now, changed);
  }

  // Without `names`, every change is reported.
  watch(watcher, names) {
    this.#watchers.push([names, watcher]);
  }
}
