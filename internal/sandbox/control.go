package sandbox

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"time"
)

// A request is one line on the control socket.
const (
	requestReady = "ready\n" // echoed once the cluster can run pods
	requestStop  = "stop\n"  // the connection ends once the sandbox is gone
)

// control is the owner's end of the control socket. Other processes ask the
// owner to stop instead of signalling it, so no process id is ever stored, and
// a reused one cannot be hit.
type control struct {
	listener net.Listener
	ready    chan struct{} // closed when the cluster can run pods
	stop     chan struct{} // receives a request to stop
	stopped  chan struct{} // closed when the servers and their state are gone
}

func listen(path string) (*control, error) {
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	c := &control{listener: listener, ready: make(chan struct{}), stop: make(chan struct{}, 1), stopped: make(chan struct{})}
	go func() {
		for {
			conn, err := listener.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(pollInterval) // out of file descriptors
			default:
				go c.answer(conn)
			}
		}
	}()
	return c, nil
}

func (c *control) answer(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	switch request, _ := bufio.NewReader(conn).ReadString('\n'); request {
	case requestReady:
		select {
		case <-c.ready:
			_, _ = io.WriteString(conn, request)
		case <-c.stopped:
		}
	case requestStop:
		select {
		case c.stop <- struct{}{}:
		default:
		}
		<-c.stopped
		// The owner is about to exit, which is what should end the connection.
		time.Sleep(2 * time.Second)
	}
}

func (c *control) close()         { _ = c.listener.Close() }
func (c *control) reportStopped() { close(c.stopped) }

// ask sends a request to the owner of st and returns its whole reply.
func ask(ctx context.Context, st *state, request string) (string, error) {
	conn, err := dialUnix(ctx, st.socket(controlSocket))
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, request); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(conn)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	return string(reply), err
}
