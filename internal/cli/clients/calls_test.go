package clients

import (
	"bufio"
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoCallerTakesEveryPlaceForCalls(t *testing.T) {
	onHTTP(t, func(s *site) {
		s.modern("ann").hang(s.Context(), 600)
		s.equal(s.running.Load(), 512)
		began := time.Now()
		s.contains(s.session("ann").work(1, job{}), "This caller has too many calls in flight")
		s.equal(time.Since(began), time.Duration(0))
		s.contains(s.modern("bob").work(1, job{}), "done")

		s.session("").hang(s.Context(), 1100)
		s.equal(s.running.Load(), 512+1024)
		s.session("bob").hang(s.Context(), 512)
		s.equal(s.running.Load(), 2048)
		s.contains(s.modern("eve").work(1, job{}), "The server has too many calls in flight")
	})
}

func TestAnswersAndCancellationsGetThroughAtTheLimit(t *testing.T) {
	onEachHTTP(t, func(s *site) {
		p := s.session("ann")
		asking := p.send(s.Context(), http.MethodPost, work(1, job{Ask: true}, ""))
		p.hang(s.Context(), 511)
		s.contains(p.work(2, job{}), "too many calls")
		s.contains(p.post(request(2, "ping", "{}")), `"result"`)

		p.post(`{"jsonrpc":"2.0","id":1,"result":{"action":"accept"}}`)
		s.contains(asking.text(), "done")
		p.post(cancellation(1000))
		synctest.Wait()
		s.equal(s.running.Load(), 510)
	})
}

func TestCallsThatNobodyWaitsForMakeWay(t *testing.T) {
	onHTTP(t, func(s *site) {
		ctx, crash := context.WithCancel(s.Context())
		s.session("ann").hang(ctx, 512)
		crash()
		synctest.Wait()
		s.equal(s.running.Load(), 512)
		s.contains(s.session("ann").work(1, job{}), "done")
		s.equal(s.running.Load(), 511)
	})
}

func TestABatchCountsAsItsMessages(t *testing.T) {
	onHTTP(t, func(s *site) {
		p := s.session("ann")
		pings := make([]string, 2000)
		for id := range pings {
			pings[id] = request(id, "ping", "{}")
		}
		s.contains(p.post(" ["+strings.Join(pings, ",")+"]"), "too many open requests")
		s.equal(strings.Count(p.post("["+strings.Join(pings[:100], ",")+"]"), `"result"`), 100)
	})
}

// stall sends the start of a request, and returns the status line of the reply, or "" if there is none.
func (s *site) stall(start string) <-chan string {
	conn, _ := s.listener.Dial(s.Context(), "", "")
	status := make(chan string, 1)
	go func() { _, _ = conn.Write([]byte(start)) }()
	go func() {
		defer conn.Close()
		line, _ := bufio.NewReader(conn).ReadString('\n')
		status <- line
	}()
	return status
}

func countReady(statuses []<-chan string) (ready int) {
	synctest.Wait()
	for _, status := range statuses {
		ready += len(status)
	}
	return ready
}

func TestStalledBodiesAreBoundedAndEnd(t *testing.T) {
	onHTTP(t, func(s *site) {
		var stalled []<-chan string
		for range maxSmallRequests / 4 {
			stalled = append(stalled, s.stall("POST / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ann\r\nContent-Length: 9\r\n\r\n{"))
		}
		s.equal(countReady(stalled), 0)
		refusal := s.modern("ann").send(s.Context(), http.MethodPost, "{}")
		s.equal(refusal.status, http.StatusTooManyRequests)
		s.contains(refusal.text(), "This caller has too many open requests")
		s.contains(s.modern("bob").work(1, job{}), "done")

		time.Sleep(bodyPatience)
		s.equal(countReady(stalled), len(stalled))
		s.contains(s.modern("ann").work(1, job{}), "done")
	})
}

func TestStalledConnectionsMakeWayForNewOnes(t *testing.T) {
	onHTTP(t, func(s *site) {
		s.modern("ann").hang(s.Context(), 1)
		var stalled []<-chan string
		for range maxSpare + 100 {
			stalled = append(stalled, s.stall("POST / HTTP/1.1\r\nHost: loc"))
		}
		s.equal(countReady(stalled[:100]), 100)
		s.equal(countReady(stalled[100:]), 0)
		s.contains(s.modern("bob").work(1, job{}), "done")
		s.equal(s.running.Load(), 1)

		time.Sleep(headerPatience)
		s.equal(countReady(stalled), len(stalled))
	})
}
