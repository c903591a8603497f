# Three replicas that share a models volume and a PostgreSQL log. See docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chipqa
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: chipqa }
  template:
    metadata:
      labels: { app: chipqa }
    spec:
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add variables named CHIPQA_*
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001 # give the same to a job that trains, or it cannot write to a new volume
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: chipqa }
      containers:
        - name: chipqa
          image: chipqa:0.3.0 # as pushed to your registry
          ports:
            - { name: http, containerPort: 8000 }
          env:
            - { name: CHIPQA_MODEL, value: default }
            - name: CHIPQA_API_KEYS
              valueFrom:
                secretKeyRef: { name: chipqa, key: api-keys }
            - name: CHIPQA_STATION_KEYS
              valueFrom:
                secretKeyRef: { name: chipqa, key: station-keys, optional: true }
            - name: CHIPQA_WEBHOOK
              valueFrom:
                secretKeyRef: { name: chipqa, key: webhook, optional: true }
            - name: CHIPQA_DECISION_LOG
              valueFrom:
                secretKeyRef: { name: chipqa, key: decision-log }
          startupProbe:
            httpGet: { path: /v2/health/live, port: http }
            periodSeconds: 1
            failureThreshold: 60
          # A restart mends neither a missing model nor an absent database, so only readiness asks.
          livenessProbe:
            httpGet: { path: /v2/health/live, port: http }
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /v2/health/ready, port: http }
            periodSeconds: 2
            timeoutSeconds: 3
          lifecycle:
            preStop: # serve on until the Service has stopped sending
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: "1", memory: 256Mi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: models
          persistentVolumeClaim: { claimName: chipqa-models, readOnly: true }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: chipqa-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: chipqa
spec:
  selector: { app: chipqa }
  ports:
    - { name: http, port: 8000, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chipqa
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: chipqa }
