package policyfile

// Several processes may serve one file, and only one can have its inbox.listen. This file
// tells such a process from any other that has the port.

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/file/abspath"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

// inboxHeader is on each answer of the page, and says whose calls it shows.
const inboxHeader = "Mcpguard-Inbox"

// inMemory starts the name of an inbox that no other process can share.
const inMemory = "memory-"

// nameOfInbox holds no secret, so it leaves out the address of a Redis.
func (s startup) nameOfInbox(policy approver.Policy) string {
	if s.state == (stateAddress{}) {
		return inMemory + rand.Text()
	}
	where := s.state.service + " " + policy.AnyServer().Target
	if s.state.path != "" {
		where = abspath.Resolved(s.state.path)
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", where, policy.Name)))
}

func (f operatorView) ListenForInbox(ctx context.Context) (net.Listener, error) {
	listener, _, err := f.listenForInbox(ctx)
	return listener, err
}

// listenForInbox also returns the name of any inbox that has the port.
func (f *File) listenForInbox(ctx context.Context) (listener net.Listener, holder string, err error) {
	address := f.InboxAddress()
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address // as the programs read their other addresses
	}
	// Whoever has the port may be just ending, and then answers nothing.
	for range 3 {
		listener, err = net.Listen("tcp", address)
		if err == nil {
			return listener, "", nil
		}
		holder = inboxAt(ctx, address)
		switch {
		case holder == f.inboxName:
			return nil, holder, policyops.ErrInboxServed
		case holder != "":
			return nil, holder, fmt.Errorf("%s shows the calls of another policy or state, and would not show these; choose another port, or share the file and a state that is not memory", address)
		}
	}
	return nil, "", err
}

// tryListening passes over a port that may be this very gateway's.
func (f *File) tryListening(ctx context.Context) error {
	listener, holder, err := f.listenForInbox(ctx)
	switch {
	case err == nil:
		return listener.Close()
	case errors.Is(err, policyops.ErrInboxServed), strings.HasPrefix(holder, inMemory) && strings.HasPrefix(f.inboxName, inMemory):
		return nil
	}
	return err
}

// inboxAt returns "" unless the page of a policy file answers there.
func inboxAt(ctx context.Context, address string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://"+address, nil)
	if err != nil {
		return ""
	}
	transport := &http.Transport{DisableKeepAlives: true} // through no proxy, and to no other address
	response, err := transport.RoundTrip(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	return response.Header.Get(inboxHeader)
}
