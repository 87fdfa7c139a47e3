# Two replicas of the service, and a durable Redis. docs/operations.md has the steps.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: elmstream
spec:
  replicas: 2
  selector:
    matchLabels: {app: elmstream}
  template:
    metadata:
      labels: {app: elmstream}
    spec:
      automountServiceAccountToken: false
      # 5 s for the Service to drop the pod, and 25 s for its requests to finish.
      terminationGracePeriodSeconds: 40
      containers:
        - name: elmstream
          image: elmstream:0.1.0  # the image that you built and pushed
          ports:
            - {name: http, containerPort: 8000}
          env:
            - name: ELMSTREAM_TOKEN
              valueFrom:
                secretKeyRef: {name: elmstream, key: token}
            - name: ELMSTREAM_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: elmstream, key: read-token, optional: true}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: elmstream, key: redis-password}
            - name: ELMSTREAM_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@elmstream-redis:6379
            - name: ELMSTREAM_ERASE_ON_DELETE
              value: "true"
          # Liveness leaves Redis out, so that an outage of Redis restarts no replica.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: "2", memory: 2Gi}  # a core for the worker, and one for the fitter
            limits: {memory: 4Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: elmstream
spec:
  selector: {app: elmstream}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: elmstream-redis
spec:
  serviceName: elmstream-redis
  replicas: 1
  selector:
    matchLabels: {app: elmstream-redis}
  template:
    metadata:
      labels: {app: elmstream-redis}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: redis:8.8
          # redis.conf, beside this file, gives the reasons.
          args:
            - --requirepass
            - $(REDISCLI_AUTH)
            - --appendonly
            - "yes"
            - --appendfsync
            - always
            - --save
            - ""
            - --maxmemory-policy
            - noeviction
            - --aof-load-corrupt-tail-max-size
            - "33554432"
          ports:
            - {name: redis, containerPort: 6379}
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: elmstream, key: redis-password}
          # Passes once Redis has loaded its data. redis-healthcheck.sh says why it rewrites.
          startupProbe:
            exec:
              command: [sh, -c, "redis-cli bgrewriteaof | grep -q started"]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli ping | grep -q PONG"]
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: elmstream-redis
spec:
  clusterIP: None
  selector: {app: elmstream-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
