package pin_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/pin"
)

func Example() {
	tool := getOrder()
	tool.Description = "Gr\u00f6\u00dfe und Preis\u200b"
	ctx, server := context.Background(), newShop(instructions, tool).Server

	pinned, err := pin.Read("testdata/v1.lock")
	if err != nil {
		log.Panic(err)
	}
	live, err := pin.Of(ctx, server) // live.Write(path) pins it
	if err != nil {
		log.Panic(err)
	}
	for _, line := range pinned.Diff(live) {
		fmt.Println(line)
	}

	guards, err := guard.Protect(ctx, server, pin.Guard("testdata/v1.lock", nil))
	if err != nil {
		log.Panic(err)
	}
	defer guards.Close()
	// Output: tool "get_order": description was "Gr\u00f6\u00dfe und Preis", and is now "Gr\u00f6\u00dfe und Preis\u200b"
}
