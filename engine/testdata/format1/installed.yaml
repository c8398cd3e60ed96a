apiVersion: v1
data:
  inventory.json: '{"revision":"r1","members":[{"kind":"ConfigMap","namespace":"installed","name":"x","version":"v1","keep":true},{"kind":"Secret","namespace":"installed","name":"s","version":"v1"},{"kind":"Service","namespace":"installed","name":"web","version":"v1"},{"group":"apps","kind":"Deployment","namespace":"installed","name":"web","version":"v1","rank":1,"applied":"ad758737efd60cbf"},{"group":"batch","kind":"Job","namespace":"installed","name":"once","version":"v1","finished":"9a482e157590cbad"}]}'
kind: ConfigMap
metadata:
  annotations:
    applyset.kubernetes.io/additional-namespaces: ""
    applyset.kubernetes.io/contains-group-kinds: ConfigMap,Deployment.apps,Job.batch,Secret,Service
    applyset.kubernetes.io/tooling: stateengine/v1
    stateengine.dev/format: "1"
  labels:
    applyset.kubernetes.io/id: applyset-8b-22Mc4TjEp5cWi03Ri7_e82iWkHWVoL4OYu-Qc5Mc-v1
  name: stateengine.app
  namespace: installed
---
apiVersion: v1
data:
  k: <1>
kind: ConfigMap
metadata:
  annotations:
    stateengine.dev/fingerprint: d926cfe166fe208c43396d81c43848ab
    stateengine.dev/graph: installed/app
  labels:
    applyset.kubernetes.io/part-of: applyset-8b-22Mc4TjEp5cWi03Ri7_e82iWkHWVoL4OYu-Qc5Mc-v1
  name: x
  namespace: installed
---
apiVersion: v1
data:
  k: bm90LWEtcmVhbC1zZWNyZXQ=
kind: Secret
metadata:
  annotations:
    stateengine.dev/fingerprint: 98f134fe660afd08a12bed6204f2bb7b
    stateengine.dev/graph: installed/app
  labels:
    applyset.kubernetes.io/part-of: applyset-8b-22Mc4TjEp5cWi03Ri7_e82iWkHWVoL4OYu-Qc5Mc-v1
  name: s
  namespace: installed
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    stateengine.dev/fingerprint: b1a8b7d3b6c7a48b5352e2d4f833694c
    stateengine.dev/graph: installed/app
  labels:
    applyset.kubernetes.io/part-of: applyset-8b-22Mc4TjEp5cWi03Ri7_e82iWkHWVoL4OYu-Qc5Mc-v1
  name: web
  namespace: installed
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
kind: Deployment
metadata:
  annotations:
    deployment.kubernetes.io/revision: "1"
    stateengine.dev/fingerprint: 565c008bb4a78a96f6ce022729d2af49
    stateengine.dev/graph: installed/app
  labels:
    applyset.kubernetes.io/part-of: applyset-8b-22Mc4TjEp5cWi03Ri7_e82iWkHWVoL4OYu-Qc5Mc-v1
  name: web
  namespace: installed
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: web
      tier: front
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      annotations:
        stateengine.dev/config: 3d6958e7b8f9e24d
      labels:
        app: web
        tier: front
    spec:
      containers:
      - envFrom:
        - configMapRef:
            name: x
        image: app:1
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
