package policyfile

// This file keeps an issuer's keys, through an outage too.

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	// Anyone can send a token, and so must not set the pace of requests to the issuer.
	issuerPause = time.Second
	// Keys of this age are fetched again in the background, to forget those that were withdrawn.
	keysRefreshAge = 15 * time.Minute
	// After this long without a fetch, known keys wait briefWait for one.
	keysIdleAge = time.Hour
	// Keys of this age no longer count, even if the issuer is down.
	keysMaxAge = 24 * time.Hour
	// briefWait is enough for an issuer that is well, and little to lose on one that hangs.
	briefWait = time.Second
)

var errIssuerDown = errors.New("the token's issuer cannot be reached; try again later")

// issuers outlives edits of the file.
type issuers struct {
	logger *slog.Logger

	mu      sync.Mutex
	current *keyring
}

func (i *issuers) keysOf(issuer string) *keyring {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.current == nil || i.current.issuer != issuer {
		i.current = &keyring{issuer: issuer, client: issuerClient(http.DefaultTransport), logger: i.logger}
	}
	return i.current
}

// A keyring fetches when the first token arrives, so that a server can start while
// the issuer is down. One fetch runs at a time, and never under the lock.
type keyring struct {
	issuer string
	client *http.Client
	logger *slog.Logger

	mu      sync.Mutex
	known   knownKeys
	running *keyFetch // or nil
}

// knownKeys is what the fetches so far have left.
type knownKeys struct {
	keys       []jose.JSONWebKey
	keysURL    string
	discovered time.Time // keysURL
	fetched    time.Time // keys
	tried      time.Time // when the last fetch ended
	failed     bool      // the last fetch
	reported   time.Time // a failure, in the log
}

type keyFetch struct {
	began time.Time
	done  chan struct{}
}

// verify returns the payload if a key of the issuer signed it.
func (k *keyring) verify(ctx context.Context, signed *jose.JSONWebSignature) ([]byte, error) {
	known := k.snapshot()
	if len(known.keys) > 0 && time.Since(known.fetched) > keysRefreshAge {
		fetch := k.refresh()
		if time.Since(known.tried) > keysIdleAge {
			known = k.await(ctx, fetch, briefWait)
		}
	}
	if payload, ok := known.verify(signed); ok {
		return payload, nil
	}

	// The issuer may have a new key.
	patience, before := issuerPause+issuerTimeout, known.fetched
	if known.failed {
		patience = briefWait
	}
	known = k.await(ctx, k.refresh(), patience)
	if payload, ok := known.verify(signed); ok {
		return payload, nil
	}
	header := signed.Signatures[0].Header
	switch {
	case header.KeyID != "" && len(known.candidates(header)) > 0:
		return nil, errors.New("its signature is wrong")
	case known.fetched.Equal(before):
		return nil, errIssuerDown
	}
	return nil, errors.New("no key of callers.oidc.issuer signed it")
}

func (known knownKeys) verify(signed *jose.JSONWebSignature) ([]byte, bool) {
	for _, key := range known.candidates(signed.Signatures[0].Header) {
		if payload, err := signed.Verify(key); err == nil {
			return payload, true
		}
	}
	return nil, false
}

func (known knownKeys) candidates(header jose.Header) []jose.JSONWebKey {
	if time.Since(known.fetched) > keysMaxAge {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(known.keys), func(key jose.JSONWebKey) bool {
		return header.KeyID != "" && key.KeyID != header.KeyID
	})
}

func (k *keyring) snapshot() knownKeys {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.known
}

// await returns the keys after a fetch, or once it has run for as long as patience.
func (k *keyring) await(ctx context.Context, fetch *keyFetch, patience time.Duration) knownKeys {
	if fetch != nil {
		select {
		case <-fetch.done:
		case <-ctx.Done():
		case <-time.After(patience - time.Since(fetch.began)):
		}
	}
	return k.snapshot()
}

// refresh starts a fetch unless one is running. It returns nil just after one has failed.
func (k *keyring) refresh() *keyFetch {
	k.mu.Lock()
	defer k.mu.Unlock()
	hasJustFailed := k.known.failed && time.Since(k.known.tried) < issuerPause
	if k.running == nil && !hasJustFailed {
		k.running = &keyFetch{began: time.Now(), done: make(chan struct{})}
		go k.run(k.running, k.known)
	}
	return k.running
}

func (k *keyring) run(fetch *keyFetch, known knownKeys) {
	defer close(fetch.done)
	time.Sleep(time.Until(known.tried.Add(issuerPause)))
	err := k.update(&known)
	switch {
	case err != nil && time.Since(known.reported) >= time.Minute:
		k.logger.Error("cannot use the issuer; tokens whose key is not known get status 503", "issuer", k.issuer, "error", printable(err))
		known.reported = time.Now()
	case err == nil && known.failed:
		k.logger.Info("the issuer answers again", "issuer", k.issuer)
	}
	known.tried, known.failed = time.Now(), err != nil

	k.mu.Lock()
	defer k.mu.Unlock()
	k.known, k.running = known, nil
}

// update keeps what it cannot replace.
func (k *keyring) update(known *knownKeys) error {
	ctx := context.Background() // other requests wait for this fetch too
	if known.failed || time.Since(known.discovered) > keysRefreshAge {
		keysURL, err := discoverKeys(ctx, k.client, k.issuer)
		switch {
		case err == nil:
			known.keysURL, known.discovered = keysURL, time.Now()
		case known.keysURL == "":
			return err
		}
	}
	keys, err := fetchKeys(ctx, k.client, known.keysURL)
	if err != nil {
		return err
	}
	known.keys, known.fetched = keys, time.Now()
	return nil
}
