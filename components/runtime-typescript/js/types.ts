// What "triggerfish/plugin" is at run time. It holds only types.
export type * from "triggerfish/plugin";
