apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.property.example.com
spec:
  group: property.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              atomicMap:
                type: object
                x-kubernetes-map-type: atomic
                additionalProperties: {type: string}
              set:
                type: array
                x-kubernetes-list-type: set
                items: {type: string}
              keyed:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                    size: {type: integer}
                    colour: {type: string, default: red}
              free:
                type: object
                x-kubernetes-preserve-unknown-fields: true
