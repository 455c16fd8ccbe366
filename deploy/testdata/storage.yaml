# A class that binds late, as the clouds' default classes do, with two volumes and a node to schedule on.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: late}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: first}
spec: {storageClassName: late, capacity: {storage: 5Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /first}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: second}
spec: {storageClassName: late, capacity: {storage: 5Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /second}}
---
apiVersion: v1
kind: Node
metadata: {name: idle}
status:
  capacity: {cpu: "4", memory: 8Gi, pods: "10"}
