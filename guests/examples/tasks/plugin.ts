import type { PluginResult, PluginSdk } from "triggerfish/plugin";

interface Arguments {
  /** The manifest's pattern keeps it to one path segment. */
  id: string;
  title?: string;
  due?: string;
  done?: boolean;
}

interface Task {
  id: string;
  content: string;
  due: { date: string } | null;
}

interface Page {
  results: Task[];
  next_cursor: string | null;
}

export async function execute(sdk: PluginSdk<Arguments>): Promise<PluginResult> {
  sdk.emitData({ classification: "INTERNAL", payload: await act(sdk), source: "todoist" });
  return { success: true };
}

async function act(sdk: PluginSdk<Arguments>): Promise<unknown> {
  const { id, title, due, done } = sdk.arguments;
  const body = { content: title, due_string: due };
  switch (sdk.tool) {
    case "create_task":
      return brief(await sdk.query_as_user("todoist", { method: "POST", endpoint: "", body }));
    case "update_task":
      if (title !== undefined || due !== undefined) {
        await sdk.query_as_user("todoist", { method: "POST", endpoint: id, body });
      }
      if (done !== undefined) {
        await sdk.query_as_user("todoist", {
          method: "POST",
          endpoint: `${id}/${done ? "close" : "reopen"}`,
        });
      }
      return { updated: id };
    case "delete_task":
      await sdk.query_as_user("todoist", { method: "DELETE", endpoint: id });
      return { deleted: id };
    default:
      return (await openTasks(sdk)).map(brief);
  }
}

async function openTasks(sdk: PluginSdk): Promise<Task[]> {
  const tasks: Task[] = [];
  let cursor: string | null = null;
  do {
    const page: Page = await sdk.query_as_user("todoist", {
      endpoint: "",
      params: { limit: 200, cursor },
    });
    tasks.push(...page.results);
    cursor = page.next_cursor;
  } while (cursor);
  return tasks;
}

function brief({ id, content, due }: Task): unknown {
  return { id, title: content, due: due?.date };
}
