// telegram-test-api on the given loopback port.
import TelegramServer from "telegram-test-api";

const port = Number(process.argv[2]);
await new TelegramServer({ host: "127.0.0.1", port, storeTimeout: 3600 }).start();
console.log("listening");
