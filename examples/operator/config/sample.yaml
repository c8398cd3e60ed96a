apiVersion: example.stateengine.dev/v1
kind: MonitoredService
metadata:
  name: web
spec:
  size: 3
  image: registry.example/web:1.0
  configURL: http://127.0.0.1:8000/web.conf
