package proxy

import (
	"bytes"
	"net"
	"time"
)

// slowListener delays the bytes of its connections, in each direction.
type slowListener struct {
	net.Listener
	delay time.Duration
}

func (l slowListener) Accept() (net.Conn, error) {
	outer, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	inner, served := net.Pipe()
	go relay(inner, outer, l.delay)
	go relay(outer, inner, l.delay)
	return served, nil
}

// relay delivers each chunk delay after it was sent. Delays overlap, so they
// limit neither bandwidth nor the rate of a watch's events.
func relay(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan chunk, 4096)
	go func() {
		defer close(inFlight)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if n > 0 {
				inFlight <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
			}
			if err != nil {
				return
			}
		}
	}()
	defer to.Close()
	for c := range inFlight {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			from.Close()
		}
	}
}
