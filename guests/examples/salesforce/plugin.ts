import type { PluginResult, PluginSdk } from "triggerfish/plugin";

interface Page {
  totalSize: number;
  records: Record<string, unknown>[];
  nextRecordsUrl?: string;
}

export async function execute(
  sdk: PluginSdk<{ soql: string; limit?: number }>,
): Promise<PluginResult> {
  const { soql, limit = 200 } = sdk.arguments;
  let page = await sdk.query_as_user<Page>("salesforce", { query: soql });
  const found = page.records;
  while (page.nextRecordsUrl && found.length < limit) {
    const endpoint = new URL(page.nextRecordsUrl, sdk.settings.instance_url).href;
    page = await sdk.query_as_user<Page>("salesforce", { endpoint });
    found.push(...page.records);
  }

  const records = found.slice(0, limit).map(({ attributes: _, ...fields }) => fields);
  sdk.emitData({
    classification: "CONFIDENTIAL",
    payload: { total: page.totalSize, records },
    source: "salesforce",
  });
  return { success: true };
}
