// One round from a new process, whose JavaScript is not yet optimised.

import { converse } from "./driver.mjs";

const [target, options] = JSON.parse(process.argv[2]);
console.log(JSON.stringify(await converse(target, options)));
