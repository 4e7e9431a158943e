// Runs program.ts as a module, with the workspace's files at hand.

import type { PluginSdk } from "triggerfish/plugin";

export async function execute(sdk: PluginSdk<{ file_bytes: number }>): Promise<void> {
  const limit = sdk.arguments.file_bytes;

  async function read_file(name: string): Promise<string> {
    const text = await sdk.get_state<string>(name);
    if (text === null)
      throw new Error(`there is no file "${name}"; if it is higher, name it in \`reads\``);
    return text;
  }

  async function write_file(name: string, text: string): Promise<void> {
    if (!name || typeof text !== "string")
      throw new TypeError("write_file takes a name and a string");
    if (new TextEncoder().encode(text).length > limit)
      throw new RangeError(`a file may have ${limit} bytes at most`);
    await sdk.set_state(name, text);
  }

  Object.assign(globalThis, { read_file, write_file, list_files: () => sdk.list_state() });
  // @ts-expect-error: the program is put beside this file for each run.
  await import("./program.ts");
}
