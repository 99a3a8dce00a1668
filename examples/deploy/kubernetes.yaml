# NOT RUN: this has never been applied to a Kubernetes cluster.
# Name your build of the Dockerfile under `image`, and make the secret first:
#   kubectl create secret generic runnel --from-env-file secrets.env
# That file sets RUNNEL_JOIN_TOKEN, RUNNEL_MASTER_KEY and RUNNEL_ADMIN_PASSWORD.
apiVersion: v1
kind: Service
metadata:
  name: runnel
spec:
  selector: {app: runnel}
  ports:
    - {name: api, port: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: runnel-nodes
spec:
  clusterIP: None
  # No node is ready before it has found the others.
  publishNotReadyAddresses: true
  selector: {app: runnel}
  ports:
    - {name: cluster, port: 7400}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: runnel
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: runnel}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: runnel
spec:
  # Before you lower this, run `runnel cluster leave` for the pods that will go.
  replicas: 3
  serviceName: runnel-nodes
  # Started in order, the first pod would wait for a quorum for ever. Updates still go one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 15
  selector:
    matchLabels: {app: runnel}
  template:
    metadata:
      labels: {app: runnel}
    spec:
      # A last checkpoint may take 25 seconds.
      terminationGracePeriodSeconds: 50
      # Those would be variables that begin with RUNNEL_, as Runnel's settings do.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        # Otherwise each start would open private files to the group.
        fsGroupChangePolicy: OnRootMismatch
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: runnel}
      containers:
        - name: runnel
          image: runnel
          imagePullPolicy: IfNotPresent
          args:
            - server
            - --listen=:8080
            - --cluster-listen=:7400
            - --node-id=$(POD)
            - --advertise=$(POD).runnel-nodes:7400
            - --join=runnel-0.runnel-nodes:7400,runnel-1.runnel-nodes:7400,runnel-2.runnel-nodes:7400
            - --bootstrap-expect=3
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          envFrom:
            - secretRef: {name: runnel}
          ports:
            - {name: api, containerPort: 8080}
            - {name: cluster, containerPort: 7400}
          readinessProbe:
            httpGet: {path: /admin/ready, port: api}
            periodSeconds: 3
          # This one passes without a quorum, which no restart would bring back.
          livenessProbe:
            httpGet: {path: /admin/health, port: api}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The service needs a moment to stop sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/runnel}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
