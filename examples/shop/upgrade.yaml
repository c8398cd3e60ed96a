# Release 1.5 moves to the recommended labels, which changes the selector.
tag: "1.5"
selector: {app.kubernetes.io/name: web}
