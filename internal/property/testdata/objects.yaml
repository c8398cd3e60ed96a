apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app: web}
  annotations: {example.com/size: "1000m"}
spec:
  replicas: 0
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {kubernetes.io/os: linux, example.com/cores: "1000m"}
      hostNetwork: false
      tolerations:
      - {key: first, operator: Exists}
      - {key: second, operator: Equal, value: "1", effect: NoSchedule}
      initContainers:
      - {name: first, image: "init:1"}
      - {name: second, image: "init:2"}
      containers:
      - name: app
        image: app:1
        args: [--one, --two, "1000m"]
        env:
        - {name: A, value: "1000m"}
        - {name: B, value: $(A)}
        - {name: EMPTY, value: ""}
        - name: POD
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        ports:
        - {name: http, containerPort: 8080}
        - {name: dns, containerPort: 53, protocol: UDP}
        resources:
          requests: {cpu: 0.5, memory: 2048Mi}
        livenessProbe:
          httpGet: {path: /healthz, port: 8080}
        volumeMounts:
        - {name: scratch, mountPath: /scratch}
      volumes:
      - name: scratch
        emptyDir: {}
---
apiVersion: v1
kind: Secret
metadata:
  name: creds
data:
  user: YXBw
  token: b25lLXRva2Vu
  empty: ""
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  finalizers: [example.com/first, example.com/second]
data:
  size: "1000m"
  empty: ""
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web, tier: front}
  externalIPs: []
  ports:
  - {name: http, port: 80}
  - {name: dns, port: 53, protocol: UDP, targetPort: dns}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reader
rules:
- {apiGroups: [""], resources: [configmaps, pods], verbs: [get, list]}
- {apiGroups: [apps], resources: [deployments], verbs: [get], resourceNames: [web]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: web
spec:
  podSelector: {}
  egress: []
  ingress:
  - from:
    - podSelector:
        matchLabels: {app: web}
    ports:
    - port: 80
---
apiVersion: property.example.com/v1
kind: Widget
metadata:
  name: one
spec:
  atomicMap: {a: "1", b: "2"}
  set: [a, b]
  keyed:
  - {name: a, size: 1}
  - {name: b, size: 0}
  free:
    list: [{a: 1}, {b: [1, 2]}]
    map: {size: "1000m", zero: 0, "off": false, none: {}, nothing: []}
