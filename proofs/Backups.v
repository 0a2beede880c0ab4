(** Backing up a mean, or the chance of a low return, when an adversary picks each step's law. *)

From VerifiedBounds Require Export Forms Histories.

Definition law (n : nat) (p : nat -> R) : Prop := sum n p = 1 /\ forall i, (i < n)%nat -> 0 <= p i.

(** 1 if [x < y], and 0 otherwise. *)
Definition below (x y : R) : R := if Rlt_dec x y then 1 else 0.

Lemma lawful_law {X} n p o after : @lawful X (Draw n p o after) -> law n p.
Proof. intros [one H]. split; [assumption|apply H]. Qed.

Section Backups.
(** [s] gives the horizon and the discount. Before step [k] at [x], [allowed k x n p] admits the law [p] on
    [n] draws, and [follows k x i o] admits [o] as what the ranges make of draw [i]. *)
Context {X : Type} (s : system X).
Variables (allowed : nat -> X -> nat -> (nat -> R) -> Prop) (follows : nat -> X -> nat -> outcome X -> Prop).

(** The tree is an adversary's play. Each node has its own law, and each draw there its own outcome, so both
    may depend on the whole history. *)
Fixpoint plays (k : nat) (x : X) (t : tree) : Prop :=
  match t with
  | Over => False
  | Draw n p o after =>
      allowed k x n p /\
      forall i, (i < n)%nat ->
        follows k x i (o i) /\
        if ends s k (o i) then after i = Over else plays (S k) (next (o i)) (after i)
  end.

Definition closed (covered : nat -> X -> Prop) : Prop :=
  forall k x i o, covered k x -> follows k x i o -> ends s k o = false -> covered (S k) (next o).

(** ** The mean *)

Definition worth (V : nat -> X -> R) (k : nat) (o : outcome X) : R :=
  reward o + discount s * (if ends s k o then 0 else V (S k) (next o)).

Theorem mean_bound covered V :
  closed covered ->
  (forall k x n p o, covered k x -> law n p -> allowed k x n p ->
     (forall i, (i < n)%nat -> follows k x i (o i)) -> V k x <= sum n (fun i => p i * worth V k (o i))) ->
  forall t k x, lawful t -> plays k x t -> covered k x -> V k x <= mean t (earned s).
Proof.
  intros lands backup.
  induction t as [|n p o after IH]; intros k x laws H within; [destruct H|]. destruct H as [picked H].
  eapply Rle_trans; [apply (backup k x n p o); eauto using lawful_law; apply H|].
  apply sum_le. intros i index. destruct (H i index) as [step rest], (proj2 laws i index) as [positive later].
  apply Rmult_le_compat_l; [assumption|].
  change (worth V k (o i) <= mean (after i) (fun l => reward (o i) + discount s * earned s l)).
  rewrite mean_affine by assumption.
  apply Rplus_le_compat_l, Rmult_le_compat_l; [apply Rlt_le, discount_range|].
  destruct (ends s k (o i)) eqn:last; [rewrite rest; apply Rle_refl | eauto].
Qed.

(** ** Lanes *)

Definition chance_below (theta : R) (t : tree) : R := mean t (fun l => below (earned s l) theta).

(** The rest of the return is discounted, so what it still has to earn is divided by the discount. *)
Definition risk (U : nat -> X -> R -> R) (k : nat) (theta r : R) (o : outcome X) : R :=
  if ends s k o then below r theta else U (S k) (next o) ((theta - r) / discount s).

(** [worst k x theta i] is at least the risk of each choice after draw [i], at some lower bound [r] on its
    reward. [U] need not rise with [theta], since the true chance does. *)
Theorem lane_bound covered U (worst : nat -> X -> R -> nat -> R) :
  closed covered ->
  (forall k x theta i o, covered k x -> follows k x i o ->
     exists r, r <= reward o /\ risk U k theta r o <= worst k x theta i) ->
  (forall k x theta n p, covered k x -> law n p -> allowed k x n p ->
     sum n (fun i => p i * worst k x theta i) <= U k x theta) ->
  forall t k x theta, lawful t -> plays k x t -> covered k x -> chance_below theta t <= U k x theta.
Proof.
  intros lands choices backup. pose proof (discount_range s) as range.
  induction t as [|n p o after IH]; intros k x theta laws H within; [destruct H|]. destruct H as [picked H].
  eapply Rle_trans; [|apply (backup k x theta n p); eauto using lawful_law].
  apply sum_le. intros i index. destruct (H i index) as [step rest], (proj2 laws i index) as [positive later].
  apply Rmult_le_compat_l; [assumption|].
  destruct (choices k x theta i _ within step) as (r & lower & bound). eapply Rle_trans; [|exact bound].
  unfold risk. destruct (ends s k (o i)) eqn:last.
  - rewrite rest. unfold below, earned; simpl. do 2 destruct (Rlt_dec _ _); lra.
  - eapply Rle_trans; [|apply (IH i); eauto]. apply mean_le; [assumption|]. intros l _.
    assert (discount s * ((theta - r) / discount s) = theta - r) by (field; lra).
    unfold below, earned; simpl. do 2 destruct (Rlt_dec _ _); nra.
Qed.

End Backups.

(** ** Conditional value at risk *)

(** CVaR at level [a] is the least mean of a part [w] of the law that has mass [a]. This bounds every part. *)
Theorem cvar_bound n (p w G : nat -> R) a theta :
  0 < a -> sum n w = a -> (forall i, (i < n)%nat -> 0 <= w i <= p i) ->
  theta + sum n (fun i => p i * Rmin (G i - theta) 0) / a <= sum n (fun i => w i * G i) / a.
Proof.
  intros positive level part.
  assert (H : theta * sum n w + sum n (fun i => p i * Rmin (G i - theta) 0) <= sum n (fun i => w i * G i)).
  { rewrite <- sum_scale, <- sum_plus. apply sum_le. intros i index. specialize (part i index).
    unfold Rmin. destruct (Rle_dec _ _); nra. }
  rewrite level in H. apply Rmult_le_reg_r with a; [assumption|]. field_simplify; lra.
Qed.

(** ** Masses known to within intervals *)

Lemma around_pivot n p v pivot :
  sum n p = 1 -> sum n (fun i => p i * v i) = pivot + sum n (fun i => p i * (v i - pivot)).
Proof.
  intros one. rewrite (sum_ext _ _ (fun i => pivot * p i + p i * (v i - pivot))) by (intros; ring).
  rewrite sum_plus, sum_scale, one. ring.
Qed.

Theorem pivot_rule n (lo hi p v : nat -> R) pivot :
  sum n p = 1 -> (forall i, (i < n)%nat -> lo i <= p i <= hi i) ->
  pivot + sum n (fun i => Rmin (lo i * (v i - pivot)) (hi i * (v i - pivot))) <= sum n (fun i => p i * v i).
Proof.
  intros one H. rewrite (around_pivot n p v pivot one). apply Rplus_le_compat_l, sum_le.
  intros i index. specialize (H i index). unfold Rmin. destruct (Rle_dec _ _), (Rle_dec pivot (v i)); nra.
Qed.

Definition distance (d : nat) (a b : vector) : R := sum d (fun k => Rabs (a k - b k)).

Lemma dots_apart d a b e : (forall k, (k < d)%nat -> -1 <= e k <= 1) ->
  - distance d a b <= dot d a e - dot d b e <= distance d a b.
Proof.
  unfold distance, dot. induction d as [|d IH]; intros cube; simpl; [lra|].
  specialize (IH ltac:(auto)). specialize (cube d ltac:(lia)). unfold Rabs at 2 4. destruct (Rcase_abs _); nra.
Qed.

(** The weights [q] are chosen at the centre, so the bound is affine in [e]. The last sum pays for the values
    that cross the pivot somewhere in the cube. *)
Theorem affine_pivot_rule n d (lo hi p c : nat -> R) (slopes : nat -> vector) j e :
  let v i := c i + dot d (slopes i) e in
  let q i := if Rlt_dec (c i) (c j) then hi i else lo i in
  sum n p = 1 -> (forall i, (i < n)%nat -> lo i <= p i <= hi i) ->
  (forall k, (k < d)%nat -> -1 <= e k <= 1) ->
  v j + sum n (fun i => q i * (v i - v j))
    - sum n (fun i => (hi i - lo i) * Rmax 0 (distance d (slopes i) (slopes j) - Rabs (c i - c j)))
  <= sum n (fun i => p i * v i).
Proof.
  intros v q one H cube. rewrite (around_pivot n p v (v j) one).
  assert (move : forall a b c e, b <= e + c -> a + b - c <= a + e) by (intros; lra).
  apply move. rewrite <- sum_plus. apply sum_le. intros i index. specialize (H i index).
  pose proof (dots_apart d (slopes i) (slopes j) e cube).
  set (excess := distance _ _ _ - _). pose proof (Rmax_l 0 excess). pose proof (Rmax_r 0 excess).
  set (crossing := Rmax 0 excess) in *. unfold q. destruct (Rlt_dec _ _).
  - assert (v i - v j <= crossing) by (unfold v, excess in *; rewrite Rabs_left in *; lra). nra.
  - assert (v j - v i <= crossing) by (unfold v, excess in *; rewrite Rabs_right in *; lra). nra.
Qed.
