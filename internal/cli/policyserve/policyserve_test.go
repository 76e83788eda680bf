package policyserve

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/policyfile"
)

// The test holds the port on loopback, so an attempt to bind it fails and shows in the error.
func TestAnOpenAddressIsRefusedBeforeAPortIsBound(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	port := fmt.Sprint(taken.Addr().(*net.TCPAddr).Port)
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	run := func(file *policyfile.File, addr string) error {
		service, err := New(Flags{HTTP: addr})
		if err != nil {
			return err
		}
		return service.Run(t.Context(), server, file)
	}

	for name, file := range map[string]*policyfile.File{
		"no file":    nil,
		"no callers": load(t, ""),
		"an inbox":   load(t, "inbox: {listen: '127.0.0.1:"+port+"', approvers: {ann: a-token-for-this-test-only}}"),
	} {
		for _, host := range []string{"0.0.0.0:", "[::]:"} {
			if err := run(file, host+port); !strings.Contains(fmt.Sprint(err), "anyone could connect") {
				t.Errorf("%s, at %q: got %v, want a refusal", name, host, err)
			}
		}
		for _, host := range []string{"", ":", "127.0.0.1:"} {
			err := run(file, host+port)
			if bind, ok := errors.AsType[*net.OpError](err); !ok || fmt.Sprint(bind.Addr) != taken.Addr().String() {
				t.Errorf("%s, at %q: got %v, want an attempt to bind %s", name, host, err, taken.Addr())
			}
		}
	}
}

func load(t *testing.T, rules string) *policyfile.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mcpguard.yaml")
	if err := os.WriteFile(path, []byte("version: 1\nstate: memory\ntools: {}\n"+rules), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := policyfile.Load(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}
