apiVersion: v1
data:
  inventory.json: '{"members":[{"kind":"Service","namespace":"half-done","name":"web","version":"v1"},{"group":"apps","kind":"Deployment","namespace":"half-done","name":"web","version":"v1","handover":{"kind":"overlap","from":"a04d2edb-a476-46d5-87b4-39abb8b3a913","selector":"app=web,tier=front","target":"3b584fb7934fba31","carried":"{\"spec\":{\"replicas\":3}}"}}],"changes":{"Deployment.apps/half-done/web":{"token":"ujpxilei7gmc","target":"3b584fb7934fba31","passed":["beforeRecreate/0"],"owed":["afterRecreate"]}}}'
kind: ConfigMap
metadata:
  annotations:
    applyset.kubernetes.io/additional-namespaces: ""
    applyset.kubernetes.io/contains-group-kinds: Deployment.apps,Service
    applyset.kubernetes.io/tooling: stateengine/v1
    stateengine.dev/format: "1"
  labels:
    applyset.kubernetes.io/id: applyset-dqIC77W_Uz8w6swcWRYB8oxj6Vr9ZvGIxpmU0q0uNfg-v1
  name: stateengine.app
  namespace: half-done
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    stateengine.dev/fingerprint: 5dc0f9d752fd9f4dccdbdde2dbec71db
    stateengine.dev/graph: half-done/app
  labels:
    applyset.kubernetes.io/part-of: applyset-dqIC77W_Uz8w6swcWRYB8oxj6Vr9ZvGIxpmU0q0uNfg-v1
  name: web
  namespace: half-done
spec:
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: 80
  selector:
    app: web
    tier: front
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  annotations:
    deployment.kubernetes.io/desired-replicas: "3"
    deployment.kubernetes.io/max-replicas: "4"
    deployment.kubernetes.io/revision: "1"
    stateengine.dev/fingerprint: 4a55b76fd35eb6249682239e5a1be87a
    stateengine.dev/graph: half-done/app
  labels:
    app: web
    pod-template-hash: 7cc855f449
    stateengine.dev/detached: 1615356cc4b6490d
    tier: front
  name: web-7cc855f449
  namespace: half-done
spec:
  replicas: 3
  selector:
    matchLabels:
      app: web
      pod-template-hash: 7cc855f449
      tier: front
  template:
    metadata:
      labels:
        app: web
        pod-template-hash: 7cc855f449
        tier: front
    spec:
      containers:
      - image: app:2
        imagePullPolicy: IfNotPresent
        name: app
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
