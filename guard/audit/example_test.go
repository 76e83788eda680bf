package audit_test

import (
	"bytes"
	"fmt"
	"log"
	"os"

	"github.com/mcpguard/mcpguard/guard/audit"
)

func ExampleVerify() {
	key := []byte("the key of the sample log")
	text, err := os.ReadFile("testdata/v1.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	file := bytes.NewReader(bytes.Replace(text, []byte(`"rejected":true`), []byte(`"rejected":false`), 1))

	summary, err := audit.Verify(&audit.VerifyOptions{Key: key}, file)

	fmt.Println(summary.Records, "records are sound")
	fmt.Println(err)
	// Output:
	// 2 records are sound
	// audit: line 3: it was changed, or written with another key
}

func ExampleVerify_publicKey() {
	text, err := os.ReadFile("testdata/v1-signed.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	file := bytes.NewReader(text)

	public, err := audit.LoadPublicKey("testdata/v1-signed.pub")
	if err != nil {
		log.Fatal(err)
	}
	summary, err := audit.Verify(&audit.VerifyOptions{PublicKey: public}, file)

	fmt.Println(summary.Checkpoints, "checkpoints,", summary.Unsigned, "records unsigned,", err)
	// Output: 2 checkpoints, 0 records unsigned, <nil>
}
