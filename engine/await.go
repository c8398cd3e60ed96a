package engine

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// waits is what the waiting nodes of a pass wait for.
type waits struct {
	watches *cluster.Watches // nil unless the pass waits

	mu sync.Mutex
	// own has the topic of each node's own object, and others the nodes that any change in a topic wakes.
	own    map[*node]cluster.Topic
	others map[cluster.Topic]map[*node]bool
	// peers are the nodes that wait for other nodes.
	peers map[*node]bool
}

// await arranges for a waiting node to be woken, and returns when to step it regardless.
func (p *pass) await(n *node, result progress) time.Duration {
	waited := time.Since(n.since)
	if p.waits.watches == nil || n.retryIn > 0 {
		return min(n.retryIn, max(n.timeout-waited, 0))
	}
	watched := !result.polled && !n.IsGroup && p.watchOwn(n)
	if !result.on.Empty() {
		watched = p.watchOthers(n, cluster.Topic{GVK: result.on, Namespace: n.ID.Namespace}) && watched
	}
	pause := min(max(waited/5, 100*time.Millisecond), 2*time.Second)
	if watched {
		// Watches do the waking. This is for explanations, and in case one stays silent.
		pause = min(max(waited/2, explainAfter), 15*time.Second)
	}
	pause = min(pause, max(n.timeout-waited, 0))
	n.rereadAt = time.Now().Add(pause)
	return pause
}

func (p *pass) watchOwn(n *node) bool {
	topic := cluster.Topic{GVK: n.GVK, Namespace: n.ID.Namespace, Members: object.Label(p.view.Peek(n.ID), object.PartOfLabel) == p.setID}
	p.waits.mu.Lock()
	if p.waits.own == nil {
		p.waits.own = map[*node]cluster.Topic{}
	}
	fresh := p.waits.own[n] != topic
	p.waits.own[n] = topic
	p.waits.mu.Unlock()
	since := p.waits.watches.Watch(topic)
	if fresh && !since.IsZero() && p.view.Expire(n.ID, since) {
		p.walker.Wake(n.at)
	}
	return !since.IsZero()
}

func (p *pass) watchOthers(n *node, topic cluster.Topic) bool {
	p.waits.mu.Lock()
	if p.waits.others == nil {
		p.waits.others = map[cluster.Topic]map[*node]bool{}
	}
	if p.waits.others[topic] == nil {
		p.waits.others[topic] = map[*node]bool{}
	}
	fresh := !p.waits.others[topic][n]
	p.waits.others[topic][n] = true
	p.waits.mu.Unlock()
	watched := !p.waits.watches.Watch(topic).IsZero()
	if fresh && watched {
		p.walker.Wake(n.at) // What the step read may have changed before it was listening.
	}
	return watched
}

// Began implements cluster.Listener.
func (p *pass) Began(topic cluster.Topic, since time.Time) {
	p.waits.mu.Lock()
	defer p.waits.mu.Unlock()
	for n, own := range p.waits.own {
		if own == topic && p.view.Expire(n.ID, since) {
			p.walker.Wake(n.at)
		}
	}
	for n := range p.waits.others[topic] {
		p.walker.Wake(n.at)
	}
}

// Changed implements cluster.Listener.
func (p *pass) Changed(topic cluster.Topic, id resource.ID, member *unstructured.Unstructured) {
	if n := p.byID[id]; n != nil && !n.facts().finished() {
		if member != nil {
			p.view.Notice(member)
		} else {
			p.view.Expire(id, time.Now())
		}
		p.walker.Wake(n.at)
	}
	p.waits.mu.Lock()
	defer p.waits.mu.Unlock()
	for n := range p.waits.others[topic] {
		p.walker.Wake(n.at)
	}
}

// awaitPeers has n woken when a workload or Service moves. It comes before looking at them.
func (p *pass) awaitPeers(n *node) {
	p.waits.mu.Lock()
	defer p.waits.mu.Unlock()
	if p.waits.peers == nil {
		p.waits.peers = map[*node]bool{}
	}
	p.waits.peers[n] = true
}

func (p *pass) wakePeers(moved *node) {
	if !moved.is(object.Service) && !object.Serves(moved.ID.GroupKind()) {
		return
	}
	p.waits.mu.Lock()
	peers := slices.Collect(maps.Keys(p.waits.peers))
	p.waits.mu.Unlock()
	for _, n := range peers {
		if n != moved && n.ID.Namespace == moved.ID.Namespace {
			p.walker.Wake(n.at)
		}
	}
}

func (w *waits) leave(n *node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.own, n)
	delete(w.peers, n)
	for _, nodes := range w.others {
		delete(nodes, n)
	}
}
